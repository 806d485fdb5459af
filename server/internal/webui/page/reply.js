// Receives one reply into its message, saving it as it grows.
import { renderMarkdown, streamReply } from "./api.js";
import { formatCount } from "./dom.js";
import { oneAtATime, sparingly } from "./pacing.js";
import { formatRate, showStatus, showWait } from "./status.js";
import { changeMessage } from "./store.js";
import { showPartialReply } from "./thread.js";

export class Reply {
  #controller = new AbortController();
  #pieces = 0;
  #firstPieceAt = 0;
  #done = false;

  // The message is stored with a note that it is unfinished, which is what stays if the page goes away.
  static blank = { role: "assistant", text: "", reasoning: "", note: "Unfinished" };

  constructor(message) {
    this.message = message;
  }

  stop() {
    this.#controller.abort();
  }

  get isEmpty() {
    return !this.message.text && !this.message.reasoning;
  }

  #save = oneAtATime(() => changeMessage(this.message.id, { text: this.message.text, reasoning: this.message.reasoning }));

  // Pieces can arrive faster than the screen is drawn.
  #draw = oneAtATime(async () => {
    await new Promise(requestAnimationFrame);
    if (!this.#done) showPartialReply(this.message);
  });

  #render = sparingly(async () => {
    if (this.#done) return;
    const html = await renderMarkdown([this.message.text]);
    if (this.#done) return;
    this.message.html = html?.[0];
    this.#draw();
  });

  #addPiece({ content = "", reasoning_content: reasoning = "" }) {
    if (!content && !reasoning) return;
    this.message.text += content ?? "";
    this.message.reasoning += reasoning ?? "";
    this.#firstPieceAt ||= performance.now();
    // A piece is nearly always one token. The exact rate comes with the last chunk.
    const seconds = (performance.now() - this.#firstPieceAt) / 1000;
    const rate = seconds > 0.5 ? `, ${formatRate(this.#pieces / seconds)}` : "";
    this.#pieces++;
    showStatus(`${content ? "Writing" : "Thinking"}${rate}`);
    this.#draw();
    this.#save();
    if (content) this.#render();
  }

  async #receive(request) {
    const notes = [];
    for await (const chunk of streamReply(request, this.#controller.signal)) {
      const choice = chunk.choices?.[0];
      showWait(chunk);
      this.#addPiece(choice?.delta ?? {});
      if (choice?.finish_reason === "length") notes.push("Cut off at the limit of the reply or the context");
      if (!chunk.usage) continue;
      this.message.tokens = chunk.usage.total_tokens;
      notes.push(`${formatCount(chunk.usage.completion_tokens)} tokens`);
      if (chunk.timings?.predicted_per_second) notes.push(formatRate(chunk.timings.predicted_per_second));
    }
    return notes.join(" · ");
  }

  // Resolves to the error that ended the reply early, or to null. Stopping is no error.
  async run(request) {
    let failure = null;
    showStatus("Sending", null);
    try {
      this.message.note = await this.#receive(request);
    } catch (error) {
      if (this.#controller.signal.aborted) this.message.note = "Stopped";
      else failure = error;
    }
    this.#done = true;
    showStatus("");
    const { id, text, reasoning, note, tokens } = this.message;
    await changeMessage(id, { text, reasoning, note, tokens });
    const html = await renderMarkdown([text]);
    if (html) await changeMessage(id, { html: html[0] });
    return failure;
  }
}
