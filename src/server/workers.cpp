#include "server/workers.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

namespace quern::server {

struct Workers::Pool : boost::asio::thread_pool {
  using thread_pool::thread_pool;
};

Workers::Workers(int threads) : pool_(std::make_unique<Pool>(threads)) {}

Workers::~Workers() = default;

void Workers::post(std::function<void()> work) { boost::asio::post(pool_->get_executor(), std::move(work)); }

void Workers::stop() {
  pool_->stop();
  pool_->join();
}

}  // namespace quern::server
