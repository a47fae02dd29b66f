import pytest
from playwright.sync_api import expect

RULES = {
    "biases": [{"text": "cat", "bias": 4}, {"text": "blue", "bias": -2}],
    "bans": [{"text": "shiver* down", "wildcards": True, "penalty": 3}],
    "negative_prompts": ["I love red."],
}
# The controls and headings that reach past the side of the window or of a box that hides them, or overflow themselves.
CLIPPED = """(root) => [...document.querySelectorAll(`${root} :is(button, select, input, textarea, label, h1, h2)`)]
    .filter((node) => {
        if (!node.checkVisibility()) return false;
        let [{ left, right }, low, high] = [node.getBoundingClientRect(), 0, innerWidth];
        for (let box = node.parentElement; box; box = box.matches("dialog, [popover]") ? null : box.parentElement) {
            const edges = box.getBoundingClientRect();
            if (getComputedStyle(box).overflowX !== "visible")
                [low, high] = [Math.max(low, edges.left), Math.min(high, edges.right)];
        }
        const spills = node.matches("button, label, h1, h2") && node.scrollWidth > node.clientWidth + 1;
        return spills || left < low - 1 || right > high + 1;
    })
    .map((node) => node.ariaLabel ?? node.textContent)"""
FRAME = ":is(#lp-header, #lp-controls, .lp-toolbar, .lp-actions)"


def test_the_first_screen_holds_the_common_controls_beside_four_rules(tab):
    tab.page.set_viewport_size({"width": 1280, "height": 720})
    tab.load(**RULES)
    for name in ("Bias 3", "Ban 2", "Negative prompt 2", "Temperature", "Top-p", "Min-p", "Length", "Seed"):
        expect(tab.field(name)).to_be_in_viewport(ratio=1)
    for part in (tab.page.get_by_text("Select", exact=True), tab.button("Advanced"), tab.button("Run")):
        expect(part).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("width", [1280, 390])
def test_nothing_is_clipped(tab, width):
    tab.page.set_viewport_size({"width": width, "height": 720})
    tab.load(prompt=" is", max_tokens=3, select={"options": ["red"]}, script=[{"feed": " a"}], **RULES)
    tab.run()
    unfold = """() => {
        for (let folded; (folded = document.querySelector('#lp-controls [aria-expanded="false"]')); ) folded.click();
    }"""
    tab.page.evaluate(unfold)
    expect(tab.field("Top-k").first).to_be_visible()
    assert tab.page.evaluate(CLIPPED, FRAME) == []
    assert tab.page.evaluate("document.documentElement.scrollWidth") == width
    for name in ("Gallery", "My presets", "Import", "Export", "Share", "History", "Help"):
        tab.press(name)
        assert tab.page.evaluate(CLIPPED, "dialog") == []
        tab.page.keyboard.press("Escape")


def test_nothing_covers_run_at_any_width(tab):
    on_top = """(button) => {
        button.scrollIntoViewIfNeeded();
        const { x, y, width, height } = button.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) === button;
    }"""
    tab.load(prompt=" is")
    for compare in (False, True):
        tab.page.get_by_label("Compare").set_checked(compare)
        for width in (390, 700, 701, 860, 861, 1100, 1280):  # the sides of the style sheets' limits
            tab.page.set_viewport_size({"width": width, "height": 720})
            assert tab.button("Run").evaluate(on_top), (compare, width)


def test_the_hint_under_the_text_and_a_long_token_can_be_read(tab):
    tab.page.set_viewport_size({"width": 1280, "height": 720})
    tab.load(prompt=" is", max_tokens=1, biases=[{"text": "<|im_start|>", "bias": 99}])
    tab.page.get_by_label("Compare").uncheck()
    tab.run()
    expect(tab.reason).to_contain_text("Click a token")
    expect(tab.reason).to_be_in_viewport(ratio=1)
    tab.page.set_viewport_size({"width": 390, "height": 720})
    tab.inspect(0)
    name = tab.button("Candidate <|im_start|>")
    assert name.evaluate("(own) => own.getBoundingClientRect().right <= own.parentNode.getBoundingClientRect().right")


def test_the_scripts_come_in_one_request_and_not_again_while_they_are_the_same(tab):
    scripts = tab.page.evaluate("performance.getEntriesByType('resource').map(({ name }) => name)")
    (address,) = (name for name in scripts if "/page/static/" in name and name.endswith(".js"))
    first = tab.context.request.get(address)
    assert first.headers["cache-control"] == "no-cache"
    tags = [first.headers["etag"], '"of another release"']
    assert [tab.context.request.get(address, headers={"If-None-Match": tag}).status for tag in tags] == [304, 200]


def test_the_page_ends_gradios_leftover_animation_and_no_other(tab):
    tab.page.add_init_script(
        """const request = requestAnimationFrame.bind(window);
        window.framesAlone = 0;
        window.requestAnimationFrame = (draw) => ((framesAlone = 0), request(draw));
        (function animate() { framesAlone++; request(animate); })();"""
    )
    tab.reload()
    assert tab.page.wait_for_function("framesAlone > 30", polling=50)
