import html
from xml.etree import ElementTree

import playground
from tests.support.table_model import TableModel, constant


def test_a_figures_labels_are_text_that_an_svg_can_hold():
    result = playground.generate(
        TableModel(table=constant({"\x1b": 0})), prompt="\x1b[1m $5 <b> $6\uffff", max_tokens=1
    )
    layout = result.plot(0).layout
    assert html.unescape(layout.title.text) == "␛[1m $5 <b> $6\ufffd ▢"
    assert "$" not in layout.title.text  # or a notebook would typeset what is between them
    assert ElementTree.fromstring(layout.yaxis.ticktext[0]).text == "▸␛"
