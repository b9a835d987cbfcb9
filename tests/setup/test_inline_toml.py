import tomllib

from guardian.setup.inline_toml import inline_toml


def test_any_key_and_text_come_back_from_one_line():
    value = {"error.code": ['a"\n\x7f', "é😀"], "": {}, "for": [{"n": 1.5, "on": True}], "none": []}
    text = inline_toml(value)
    assert "\n" not in text and tomllib.loads(f"v = {text}") == {"v": value}
