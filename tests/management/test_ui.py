"""The web UI in a real browser."""

import pika
import pytest
from playwright.sync_api import expect, sync_playwright

from support import PATIENCE, dead_letter_to, drain, get, need_tool, publish

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(single):
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=need_tool("chromium")).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: request.url.startswith(single.http_url) or errors.append(request.url))
        page.goto(single.http_url)
        yield page
    assert errors == []


def log_in(page, password):
    page.get_by_label("User").fill("guest")
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


def test_an_operator_sees_a_queue_fill_browses_it_and_replays_a_dead_letter(page, publisher):
    log_in(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("Login failed")
    log_in(page, "guest")
    expect(page.get_by_role("row", name="warren@node-1")).to_contain_text("leader")

    page.get_by_role("link", name="Queues").click()
    expect(page.get_by_text("No queues yet")).to_be_visible()
    publisher.queue_declare(MARKUP)
    publisher.queue_declare("work", arguments=dead_letter_to(MARKUP))
    publish(publisher, "work", "first", MARKUP, headers={MARKUP: MARKUP})
    expect(page.get_by_role("row", name="work").get_by_role("cell").nth(3)).to_have_text("2")
    for _ in range(2):
        publisher.basic_reject(get(publisher, "work").tag, requeue=False)

    page.keyboard.press("/")
    page.keyboard.type("<IMG")
    expect(page.get_by_role("row")).to_have_count(2)
    page.get_by_role("link", name=MARKUP).click()
    row = page.get_by_role("row", name=f"{MARKUP} {MARKUP} rejected in work")
    row.get_by_role("button", name="Open").click()
    expect(page.get_by_role("dialog")).to_contain_text(f'"{MARKUP}": "{MARKUP}"')
    assert page.locator("img").count() == 1  # The logo.
    page.keyboard.press("Escape")
    row.get_by_role("checkbox").check()
    page.get_by_role("button", name="Replay 1").click()
    page.get_by_role("dialog").get_by_role("button", name="Replay").click()
    expect(page.get_by_role("status")).to_have_text("Replayed 1 message.")
    assert [drain(publisher, "work"), drain(publisher, MARKUP)] == [[MARKUP], ["first"]]


def test_a_refresh_during_a_click_does_not_lose_it(page, publisher):
    publisher.queue_declare("work")
    log_in(page, "guest")
    page.get_by_role("link", name="Queues").click()
    page.get_by_role("link", name="work").hover()
    page.mouse.down()
    publish(publisher, "work", "m")
    for _ in range(2):
        page.wait_for_event("response", lambda response: "/api/queues" in response.url)
    page.mouse.up()
    expect(page.get_by_role("heading", level=1)).to_have_text("work")


def test_every_page_loads_and_an_exchange_shows_where_a_key_would_go(page, publisher, single):
    publisher.queue_bind(publisher.queue_declare("europe").method.queue, "amq.topic", "eu.#")
    publisher.basic_consume("europe", print)
    log_in(page, "guest")
    for tab, words in [
        ("Connections", "Pika"),
        ("Consumers", "europe"),
        ("Policies", "None yet"),
        ("Users", "administrator"),
    ]:
        page.get_by_role("link", name=tab).click()
        expect(page.get_by_role("main")).to_contain_text(words)
    page.get_by_role("link", name="Exchanges").click()
    page.get_by_role("link", name="amq.topic").click()
    expect(page.get_by_role("status")).to_have_text("Such a message would reach no queue.")
    page.get_by_label("Routing key").fill("eu.paid")
    expect(page.get_by_role("status")).to_have_text("Such a message would be stored in europe.")
    single.kill()
    expect(page.get_by_role("alert")).to_contain_text("This node does not answer")


def test_odd_names_and_tables_neither_break_a_page_nor_redirect_a_button(page, single, api, open_connection):
    parameters, unprintable = pika.URLParameters(single.amqp_url), {"toString": 1}
    parameters.client_properties = {"product": unprintable}
    channel = open_connection(parameters).channel()
    for name in (".", "contents"):
        channel.queue_declare(name)
    publish(channel, "contents", "m", headers={"x-death": [{"reason": unprintable, "queue": "q"}]})
    log_in(page, "guest")
    page.get_by_role("link", name="Connections").click()
    expect(page.get_by_role("main")).to_contain_text('{"toString":1}')
    page.goto(f"{single.http_url}/#/queues/%2F/contents")
    expect(page.get_by_role("main")).to_contain_text('{"toString":1} in q')

    page.goto(f"{single.http_url}/#/queues/%2F/.")
    expect(page.get_by_role("heading", level=1)).to_have_text(".")
    page.get_by_role("button", name="Purge").click()
    page.get_by_role("dialog").get_by_role("button", name="Purge").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("A browser cannot ask")
    assert api.get("queues/%2F/contents").json["messages"] == 1
