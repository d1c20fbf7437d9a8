// Gathers a stream's chunks into a reply, with a line of figures about it.
export class ReplyReader {
  constructor(reply) {
    Object.assign(this, { reply, pieces: 0 });
  }

  take(chunk) {
    const { delta = {}, finish_reason: reason } = chunk.choices[0] ?? {};
    this.reply.content += delta.content ?? "";
    this.reply.reasoning += delta.reasoning_content ?? "";
    if (delta.content || delta.reasoning_content) {
      this.started ??= performance.now();
      this.pieces++;
    }
    this.timings = chunk.timings ?? this.timings;
    this.describe(reason === "length" ? "cut off at the limit" : this.remark);
  }

  describe(remark) {
    const { timings, pieces } = this;
    const facts = [];
    if (timings) {
      facts.push(`${timings.predicted_n} tokens`, `${timings.predicted_per_second.toFixed(1)} tokens/s`);
      facts.push(`${timings.cache_n} of ${timings.cache_n + timings.prompt_n} prompt tokens cached`);
    } else if (pieces > 1) {
      facts.push(`${(((pieces - 1) * 1000) / Math.max(performance.now() - this.started, 1)).toFixed(1)} tokens/s`);
    }
    if ((this.remark = remark)) facts.push(remark);
    this.reply.figures = facts.join(" · ") || this.reply.figures;
  }
}
