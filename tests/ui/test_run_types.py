from playground.ui.run_types import FILE, declarations


def test_the_scripts_types_are_those_of_the_schema():
    assert FILE.read_text(encoding="utf-8") == declarations(), "Run python -m playground.ui.run_types"
