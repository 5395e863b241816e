import pytest

from floatproof import get_format

CLEAN = "formats:\n  mine:\n    exponent_bits: 3\n    mantissa_bits: 3\n    specials: nan_only\n"
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]\n" for level in range(1, 12)
)


def load(tmp_path, content, name="mine"):
    (tmp_path / "mine.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return get_format(name, tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("3", '"3"').replace("nan_only", "NaN-Only"),
        "---\nschema_version: 1\n" + CLEAN + "    bias:\n    note: no\n    aliases: other\nblocks:\n",
        "formats:\n  base: &base {exponent_bits: 3, mantissa_bits: 2, specials: nan_only}\n"
        "  mine: {<<: *base, mantissa_bits: 3}\n",
    ],
)
def test_yaml_as_people_write_it(tmp_path, content):
    mine = load(tmp_path, content)
    assert (mine.bits, mine.bias, mine.max, mine.has_nan) == (7, 3, 28, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("mantissa_bits", "mantisa_bits"), r"mine.yaml:4: .*Did you mean mantissa_bits"),
        (CLEAN + "    exponent_bits: 4\n", r":6: .*repeated key, first given on line 3"),
        (CLEAN + "    aliases: [bf16]\n", r":2: .*already belongs to bfloat16"),
        (CLEAN + "    aliases: [e4m3]\n", "reserved"),
        (CLEAN.replace("mine", "Float16"), "already belongs to float16"),
        (CLEAN.replace("mine", "my format"), "plain identifier"),
        (CLEAN.replace("mine", "binary8p4se"), "reserved"),
        (CLEAN.replace("exponent_bits: 3", "exponent_bits: 4000"), r":3: .*less than or equal to 11"),
        (CLEAN + "    bias: 5000\n", "beyond float64's range"),
        (CLEAN + "    bias: 1.5\n", r":6: .*valid integer"),
        (CLEAN.replace("    specials: nan_only\n", ""), "specials: this key is required"),
        (CLEAN.replace("  mine", "\tmine"), r":2: not valid YAML"),
        ("schema_version: 2\n" + CLEAN, "reads version 1"),
        (CLEAN + "blocks:\n  b: {element: nothing}\n", r":7: .*unknown format 'nothing'"),
        (CLEAN + "blocks:\n  b: {element: mine, size: 100000}\n", "size must be"),
        (CLEAN + "blocks:\n  b: {element: float32}\n", "at most 16 bits"),
        ("", "empty"),
        ("formats: [1]", "expected `key: value` lines"),
        ("formats: &a {x: *a}", "refers to itself"),
        (b"formats: \xff\xfe\x00", "not UTF-8"),
        pytest.param("formats: " + "[" * 1200, "nested too deeply", id="deep"),
        pytest.param(CLEAN + "#" * 1_000_000, "limit of 1 MB", id="large"),
        pytest.param(BOMB, "aliases are expanded", id="bomb"),
    ],
)
def test_broken_catalogs(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, content)
