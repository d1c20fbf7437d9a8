// A ring over MPI, in a module of its own so that the program needs no MPI library until mpirun starts it.
//
// One thread makes every MPI call. MPI moves data only inside its calls, so without that thread a transfer would wait
// for its sender's next step to end.
#include <mpi.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "backends/pipeline/ring.h"

namespace quern::pipeline {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

enum Tag : uint8_t { kMessage, kHeartbeat, kGoodbye };

// mpirun notices a process that dies, but not a machine that stops answering. The timeout is counted in this rank's own
// heartbeats, so a job that was suspended as a whole can resume.
constexpr auto kBeat = 1s;
constexpr int kMaxSilentBeats = 20;

// MPI can only wait by spinning, so the thread sleeps between polls.
constexpr auto kNapInTransfer = 20us;
constexpr auto kNapInUse = 200us;
constexpr auto kNapWhenIdle = 5ms;

struct Transfer {
  Bytes bytes;
  int tag = kMessage;
  MPI_Request request = MPI_REQUEST_NULL;

  bool done() {
    int flag = 0;
    MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    return flag != 0;
  }
};

class MpiRing final : public Ring {
 public:
  MpiRing() : thread_([this] { run(); }) {
    std::unique_lock lock(mutex_);
    for_user_.wait(lock, [this] { return ranks_ > 0; });
  }
  ~MpiRing() override { post({.tag = kGoodbye}); }

  int rank() const override { return rank_; }
  int ranks() const override { return ranks_; }
  void send(Bytes message) override { post({std::move(message)}); }

  Bytes receive() override {
    std::unique_lock lock(mutex_);
    for_user_.wait(lock, [this] { return !inbox_.empty(); });
    Bytes message = std::move(inbox_.front());
    inbox_.pop_front();
    return message;
  }

 private:
  int previous() const { return (rank_ + ranks_ - 1) % ranks_; }

  void post(Transfer transfer) {
    const std::lock_guard lock(mutex_);
    outbox_.push_back(std::move(transfer));
    for_thread_.notify_one();
  }

  void join() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    const std::lock_guard lock(mutex_);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    for_user_.notify_one();
  }

  void run() {
    join();
    while (!said_goodbye_ || !heard_goodbye_ || !sending_.empty()) {
      for (Transfer& transfer : wait_for_posts()) start_sending(std::move(transfer));
      beat();
      sending_.remove_if([](Transfer& transfer) { return transfer.done(); });
      listen();
    }
    MPI_Finalize();
  }

  std::deque<Transfer> wait_for_posts() {
    const std::chrono::microseconds nap = arriving_ || !sending_.empty()     ? kNapInTransfer
                                          : Clock::now() - last_use_ < kBeat ? kNapInUse
                                                                             : kNapWhenIdle;
    std::unique_lock lock(mutex_);
    for_thread_.wait_for(lock, nap, [this] { return !outbox_.empty(); });
    if (!outbox_.empty()) last_use_ = Clock::now();
    return std::exchange(outbox_, {});
  }

  void start_sending(Transfer given) {
    Transfer& transfer = sending_.emplace_back(std::move(given));
    said_goodbye_ |= transfer.tag == kGoodbye;
    MPI_Isend(transfer.bytes.data(), static_cast<int>(transfer.bytes.size()), MPI_BYTE, (rank_ + 1) % ranks_,
              transfer.tag, MPI_COMM_WORLD, &transfer.request);
  }

  void listen() {
    if (!arriving_) {
      int found = 0;
      int size = 0;
      MPI_Status status;
      MPI_Iprobe(previous(), MPI_ANY_TAG, MPI_COMM_WORLD, &found, &status);
      if (found == 0) return;
      MPI_Get_count(&status, MPI_BYTE, &size);
      arriving_ = {Bytes(size), status.MPI_TAG};
      MPI_Irecv(arriving_->bytes.data(), size, MPI_BYTE, previous(), status.MPI_TAG, MPI_COMM_WORLD,
                &arriving_->request);
    }
    if (!arriving_->done()) return;
    silent_beats_ = 0;
    heard_goodbye_ |= arriving_->tag == kGoodbye;
    if (arriving_->tag == kMessage) {
      const std::lock_guard lock(mutex_);
      inbox_.push_back(std::move(arriving_->bytes));
      for_user_.notify_one();
    }
    arriving_.reset();
  }

  void beat() {
    if (Clock::now() - last_beat_ < kBeat) return;
    last_beat_ = Clock::now();
    if (!said_goodbye_) start_sending({.tag = kHeartbeat});
    if (heard_goodbye_ || ++silent_beats_ <= kMaxSilentBeats) return;
    std::fprintf(stderr, "quern: rank %d has not answered for %d seconds, so the job ends\n", previous(),
                 kMaxSilentBeats);
    std::_Exit(1);
  }

  std::mutex mutex_;  // guards the boxes, and the two numbers until they are set
  std::condition_variable for_user_;
  std::condition_variable for_thread_;
  std::deque<Transfer> outbox_;
  std::deque<Bytes> inbox_;
  int rank_ = 0;
  int ranks_ = 0;

  // The thread's own.
  std::list<Transfer> sending_;
  std::optional<Transfer> arriving_;
  Clock::time_point last_use_;
  Clock::time_point last_beat_;
  int silent_beats_ = 0;
  bool said_goodbye_ = false;
  bool heard_goodbye_ = false;

  std::jthread thread_;
};

}  // namespace
}  // namespace quern::pipeline

extern "C" [[gnu::visibility("default")]] quern::pipeline::Ring* quern_join_ring_1() {
  return new quern::pipeline::MpiRing;
}
