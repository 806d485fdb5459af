"""Uses the chat page in headless Chromium. Arguments: the URLs of a scripted server and of one that sees."""

import json
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

SCRIPTED, SEEING = sys.argv[1:]
KEY = "clé"
expect.set_options(timeout=60_000)


def open_page(browser: Browser, url: str, **options: Any) -> Page:
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options)
    context.set_default_timeout(60_000)
    page = context.new_page()
    page.goto(url)
    if url == SCRIPTED:
        answer_question(page, KEY)
    expect(page.locator("#model option")).to_have_count(1)
    return page


def answer_question(page: Page, text: str) -> None:
    page.locator("#question input").fill(text)
    page.keyboard.press("Enter")


def click(within: Page | Locator, name: str) -> None:
    within.get_by_role("button", name=name, exact=True).click()


def send(page: Page, text: str) -> None:
    page.locator("#text").fill(text)
    click(page, "Send")


def last_reply(page: Page) -> Locator:
    return page.locator("article.assistant").last


def exchange(page: Page, text: str) -> Locator:
    replies = page.locator("article.assistant").count()
    send(page, text)
    expect(page.locator("article.assistant")).to_have_count(replies + 1)
    expect(last_reply(page).locator(".note")).to_contain_text("tokens")
    return last_reply(page)


def upload(page: Page, selector: str, name: str, content: bytes) -> None:
    page.locator(selector).set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})


def transcript(messages: list[dict[str, Any]], version: int = 1) -> bytes:
    saved = {"format": "prism-conversation", "version": version, "title": "Imported", "messages": messages}
    return json.dumps(saved).encode()


def test_a_wrong_key_is_asked_for_again(browser: Browser) -> None:
    page = browser.new_page()
    page.goto(SCRIPTED)
    answer_question(page, "wrong")
    expect(page.locator("#question")).to_contain_text("not accepted")
    answer_question(page, KEY)
    expect(page.locator("#model option")).to_have_count(1)


def test_reasoning_markdown_and_settings(browser: Browser) -> None:
    page = open_page(browser, SCRIPTED)
    reply = exchange(page, "hello")
    expect(reply.locator("strong")).to_have_text("there")
    expect(reply.locator(".reasoning div")).to_be_hidden()
    reply.locator("summary").click()
    expect(reply.locator(".reasoning div")).to_have_text("Greet back.")
    expect(page.locator("#context")).to_contain_text(re.compile(r"\d+ of [\d,]+ tokens"))

    reply = exchange(page, "table")
    expect(reply.locator("td").last).to_have_text("1.1")
    expect(reply.locator("code .keyword")).to_have_text("func")
    click(reply.locator(".code"), "Copy")
    expect(reply.locator(".code")).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "func main() {}\n"

    click(page, "Settings")
    page.get_by_label("System prompt").fill("Be brief.")
    page.get_by_label("Temperature").fill("0")
    click(page, "Done")
    page.get_by_role("switch").uncheck()
    with page.expect_request("**/completions") as sent:
        expect(exchange(page, "hello").locator(".body")).to_have_text("Hey")
    request: Any = sent.value.post_data_json
    assert request["messages"][0] == {"role": "system", "content": "Be brief."}
    assert request["temperature"] == 0 and "top_p" not in request
    assert len(request["cache_salt"]) == 32


def test_markup_stays_text(browser: Browser) -> None:
    page = open_page(browser, SCRIPTED)
    requested: list[str] = []
    page.on("request", lambda request: requested.append(request.url))
    expect(exchange(page, "markup")).to_contain_text('<img src="x"')
    messages = [{"role": role, "content": "<b>bold</b>", "html": "<b>bold</b>"} for role in ("user", "assistant")]
    assert page.locator("#thread img").count() == 0
    upload(page, "#import-file", "x.json", transcript(messages))
    expect(page.locator("article .body")).to_have_text(["<b>bold</b>"] * 2)
    assert all(url.startswith(SCRIPTED) for url in requested), requested


def test_editing_and_regenerating_keep_the_earlier_version(browser: Browser) -> None:
    page = open_page(browser, SCRIPTED)
    click(exchange(page, "hello"), "Regenerate")
    expect(last_reply(page)).to_contain_text("2/2")
    click(page, "Edit")
    page.get_by_label("Edited message").fill("table")
    page.keyboard.press("Enter")
    expect(last_reply(page).locator("table")).to_be_visible()
    click(page.locator("article.user"), "Earlier version")
    expect(page.locator("article .body")).to_have_text(["hello", "Hi there"])


def test_a_reload_a_second_tab_and_a_lost_connection_lose_nothing(browser: Browser) -> None:
    page = open_page(browser, SCRIPTED)
    exchange(page, "hello")
    other = page.context.new_page()
    other.goto(page.url)
    exchange(page, "table")
    expect(other.locator("article")).to_have_count(4)
    exchange(other, "hello")
    page.locator("#text").fill("half a thought")
    page.reload()
    expect(page.locator("article")).to_have_count(6)
    expect(page.locator("#text")).to_have_value("half a thought")

    page.context.set_offline(True)
    send(page, "table")
    expect(page.locator("#problem")).to_contain_text("connection to the server was lost")
    expect(page.locator("#text")).to_have_value("table")
    expect(page.locator("article")).to_have_count(6)


def test_a_send_that_waits_for_the_model_leaves_other_drafts_alone(browser: Browser) -> None:
    page = open_page(browser, SCRIPTED)
    exchange(page, "hello")
    page.locator("#text").fill("not for sending")
    page.evaluate("location.hash = ''")
    expect(page.locator("article")).to_have_count(0)
    loading = {"error": {"code": "model_loading", "message": ""}}
    page.route("**/v1/models", lambda route: route.fulfill(status=503, json=loading))
    page.reload()
    send(page, "table")
    page.locator("#conversations a").click()
    expect(page.locator("#text")).to_have_value("not for sending")

    # Both the page and the send are asking for the models, and each then asks about the only one.
    page.unroute("**/v1/models")
    while page.evaluate("performance.getEntries().filter((entry) => /props/.test(entry.name)).length") < 2:
        page.wait_for_timeout(100)
    exchange(page, "hello")
    expect(page.locator("article.user .body")).to_have_text(["hello", "hello"])


def while_the_next_message_is_stored(page: Page, script: str) -> None:
    page.evaluate(
        """() => {
            const put = IDBObjectStore.prototype.put;
            IDBObjectStore.prototype.put = function (record) {
                if (record.role === "user") {
                    IDBObjectStore.prototype.put = put;
                    SCRIPT;
                }
                return put.call(this, record);
            };
        }""".replace("SCRIPT", script)
    )


def test_storing_a_message_clears_nothing_else(browser: Browser) -> None:
    page = open_page(browser, SCRIPTED)
    type_more = "const box = document.querySelector('#text'); box.value += 'more'; box.oninput()"
    while_the_next_message_is_stored(page, type_more)
    exchange(page, "hello")
    expect(page.locator("article.user .body")).to_have_text("hello")
    expect(page.locator("#text")).to_have_value("more")

    first = page.url
    click(page, "New conversation")
    expect(page.locator("#text")).to_have_value("")
    while_the_next_message_is_stored(page, f"location.href = '{first}'")
    send(page, "table")
    expect(page.locator("#announcer")).to_contain_text("func main")
    assert page.url == first
    expect(page.locator("#text")).to_have_value("more")
    click(page, "New conversation")
    expect(page.locator("#text")).to_have_value("")


def test_a_second_tab_rests_between_renderings(browser: Browser) -> None:
    page = open_page(browser, SCRIPTED)
    exchange(page, "hello")
    other = page.context.new_page()
    other.add_init_script("window.setTimeout = () => {}")  # Its first rest never ends.
    other.goto(page.url)
    expect(other.locator("article")).to_have_count(2)
    requested: list[str] = []
    other.on("request", lambda request: requested.append(request.url))
    send(page, "forever")
    expect(last_reply(page)).to_contain_text("and on " * 20 + "and")
    # Besides that one run, the tab may still have been finishing its loading.
    assert sum(url.endswith("/markdown") for url in requested) <= 3, requested


def test_stopping_waiting_and_reloading_during_a_reply(browser: Browser) -> None:
    page = open_page(browser, SCRIPTED)
    send(page, "forever")
    expect(page.locator("#status")).to_contain_text("tokens/s")
    waiting = open_page(browser, SCRIPTED)
    send(waiting, "hello")
    expect(waiting.locator("#status")).to_contain_text("number 1 in the queue")
    page.keyboard.press("Escape")
    expect(last_reply(page).locator(".note")).to_have_text("Stopped")
    expect(last_reply(waiting)).to_contain_text("Hi there")

    send(page, "forever")
    expect(page.locator("#status")).to_contain_text("tokens/s")
    page.reload()
    expect(last_reply(page).locator(".note")).to_have_text("Unfinished")
    expect(last_reply(page)).to_contain_text("and on and on")


def test_rename_export_import_and_delete(browser: Browser) -> None:
    page = open_page(browser, SCRIPTED)
    exchange(page, "hello")
    click(page, "Rename")
    answer_question(page, "Greeting")
    expect(page.locator("#conversations a")).to_have_text("Greeting")
    with page.expect_download() as download:
        click(page, "Export")
    saved = Path(download.value.path()).read_bytes()
    reply = {"role": "assistant", "content": "Hi **there**", "reasoning_content": "Greet back."}
    assert json.loads(saved)["messages"] == [{"role": "user", "content": "hello"}, reply]
    click(page.locator("#sidebar"), "Delete")
    click(page.locator("#question"), "Delete")
    expect(page.locator("#conversations a")).to_have_count(0)

    upload(page, "#import-file", "later.json", transcript([], version=2))
    expect(page.locator("#problem")).to_contain_text("later.json cannot be imported: it has version 2")
    upload(page, "#import-file", "saved.json", b"\xef\xbb\xbf" + saved)
    expect(last_reply(page).locator("strong")).to_have_text("there")


def test_a_long_conversation_is_not_drawn_again(browser: Browser) -> None:
    page = open_page(browser, SCRIPTED)
    pair = [{"role": "user", "content": "hello"}, {"role": "assistant", "content": "```c\nint i;\n```"}]
    upload(page, "#import-file", "long.json", transcript(pair * 100))
    expect(page.locator(".code")).to_have_count(100)
    page.evaluate("document.querySelector('.code').marked = true")
    expect(exchange(page, "hello")).to_be_in_viewport()
    assert page.evaluate("document.querySelector('.code').marked")


def test_files_by_picker_drop_and_paste(browser: Browser) -> None:
    page = open_page(browser, SEEING)
    upload(page, "#attach-file", "program.exe", b"\xff\x00\xfe")
    expect(page.locator("#problem")).to_have_text("program.exe is not text in UTF-8.✕")
    upload(page, "#attach-file", "notes.txt", b"Buy tea.")
    expect(page.locator("#attachments")).to_contain_text("notes.txt")
    for count, event in enumerate(["drop", "paste"], start=2):
        page.evaluate(
            """async (type) => {
                const canvas = new OffscreenCanvas(64, 64);
                canvas.getContext("2d").fillRect(0, 0, 30, 30);
                const data = new DataTransfer();
                data.items.add(new File([await canvas.convertToBlob()], "square.png", { type: "image/png" }));
                const options = { dataTransfer: data, clipboardData: data, bubbles: true };
                const event = type === "drop" ? new DragEvent(type, options) : new ClipboardEvent(type, options);
                document.querySelector("#text").dispatchEvent(event);
            }""",
            event,
        )
        expect(page.locator("#attachments .attachment")).to_have_count(count)
    page.evaluate("localStorage.setItem('prism.max_tokens', '3')")
    with page.expect_request("**/completions") as sent:
        exchange(page, "What is this?")
    request: Any = sent.value.post_data_json
    *images, text = request["messages"][0]["content"]
    assert [image["type"] for image in images] == ["image_url"] * 2
    assert text["text"] == "notes.txt:\n\nBuy tea.\n\nWhat is this?"

    send(page, "long " * 2000)
    expect(page.locator("#problem")).to_contain_text("too long for the model")
    expect(page.locator("#text")).to_have_value("long " * 2000)


def test_every_width_and_theme_fits(browser: Browser) -> None:
    for device, width, height in [("desktop", 1180, 720), ("phone", 375, 720)]:
        page = open_page(browser, SCRIPTED, viewport={"width": width, "height": height})
        exchange(page, "hello")
        exchange(page, "table")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        if folder := os.environ.get("PRISM_TEST_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{device}-light.png")
            page.emulate_media(color_scheme="dark")
            page.screenshot(path=f"{folder}/{device}-dark.png")
    click(page, "Show conversations")
    page.keyboard.press("Enter")  # the drawer opens with the focus on "New conversation"
    expect(page.locator("#welcome")).to_be_visible()
    expect(page.locator("#text")).to_be_focused()


def main() -> None:
    tests: list[Callable[[Browser], None]] = [test for name, test in globals().items() if name.startswith("test_")]
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        for test in tests:
            print(test.__name__, flush=True)
            test(browser)
            for context in browser.contexts:
                context.close()


main()
