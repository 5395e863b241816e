"""`assert_close` with a user's torch function."""

import re
from functools import partial

import pytest

from floatproof import assert_close

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def message_of(*arguments, **options):
    with pytest.raises(AssertionError) as raised:
        assert_close(*arguments, **options)
    return " ".join(str(raised.value).split())


def gradient(function):
    def backward(*operands):
        *operands, upstream = (x.detach().requires_grad_() for x in operands)
        return torch.autograd.grad(function(*operands), operands, upstream)

    return backward


def rotary(x, y):
    low, high = x.chunk(2, -1)
    cos, sin = y[:, :32].cos(), y[:, :32].sin()
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


def fp8_rows(x, y):
    scale = (x * y).float().abs().amax(-1, keepdim=True).clamp(min=1e-10) / 448
    return ((x * y).float() / scale).clamp(-448, 448).to(torch.float8_e4m3fn).float(), scale


def mxfp4(x, y):
    blocks = (x.float() + y.float()).view(-1, 32)
    exponents = (((blocks.abs().amax(-1, keepdim=True) / 6).view(torch.int32) + 0x7FFFFF) >> 23) & 0xFF
    scaled = blocks / torch.exp2(exponents.float() - 127)
    ranks = torch.bucketize(scaled.abs(), torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5]))
    codes = ranks.to(torch.uint8) | ((scaled < 0).to(torch.uint8) << 3)
    return codes[:, ::2] | (codes[:, 1::2] << 4), exponents.to(torch.uint8)


def packed_weights(x, y):
    packed = torch.arange(128, dtype=torch.int32).view(16, 8) * 0x1234567
    weights = torch.stack([(packed >> 4 * place) & 15 for place in range(8)], -1).flatten(-2)
    return x @ ((weights - 8).to(x.dtype) * y[:16, :1]).T


def in_place(x, y):
    x[:, :8].mul_(2.5)
    x += y
    x.masked_fill_(x < 0, 0.1)
    return torch.exp(x, out=y)


def heads(x):
    return x.view(2, 2, 16, 32)


REFERENCES = {
    "rotary": rotary,
    "FP8 rows": fp8_rows,
    "MXFP4": mxfp4,
    "packed weights": packed_weights,
    "in place": in_place,
    "int8": lambda x, y: ((x + y).float() * 20).round().clamp(-128, 127).to(torch.int8),
    "activations": lambda x, y: (
        F.gelu(x) * y,
        F.gelu(x, approximate="tanh"),
        F.softplus(x),
        F.mish(x),
        F.glu(x),
    ),
    "norms": lambda x, y: (F.layer_norm(x, [64], y[0], y[1]), F.rms_norm(x, [64], y[0]), F.group_norm(x, 4)),
    "reductions": lambda x, y: (
        x.std(0),
        x.cumsum(1),
        x.logsumexp(1),
        x[:, :3].prod(1),
        x.exp().amax(1),
        x.norm(),
    ),
    "linear": lambda x, y: F.linear(x, y, y[:, 0]),
    "einsum": lambda x, y: torch.einsum("bhqd,bhkd->bhqk", heads(x), heads(y)),
    "a copy by reshape": lambda x, y: x.exp().T.reshape(-1) * y.view(-1),
    "masked softmax": lambda x, y: x.masked_fill(torch.ones(32, 64).triu(1).bool(), -torch.inf).softmax(1),
    "attention": lambda x, y: F.scaled_dot_product_attention(heads(x), heads(y), heads(y), is_causal=True),
    "cross entropy": lambda x, y: F.cross_entropy(x, torch.arange(32), reduction="none"),
    "scatter": lambda x, y: torch.zeros_like(x).index_add_(0, torch.arange(32) % 5, x * y),
    "a scalar": lambda x, y: x / x.abs().max().item() + y,
    "gradient of a norm": lambda x, y: gradient(lambda x, w: F.rms_norm(x, [64], w))(x, y[0], y),
    "gradient of attention": lambda x, y: gradient(F.scaled_dot_product_attention)(
        *map(heads, (x, y, x + y, y))
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", REFERENCES)
def test_torch_s_own_result_passes_and_that_of_other_operands_does_not(name, dtype, only_the_verdict):
    reference, (x, y) = REFERENCES[name], torch.randn(2, 32, 64).to(dtype)
    copies = x.clone(), y.clone()
    assert assert_close(reference(x.clone(), y.clone()), reference, x, y).ok
    assert all(map(torch.equal, copies, (x, y)))
    changed = x.clone()
    changed[-1, -1], changed[-1, 0] = 5, 4
    assert "values wrong" in message_of(reference(changed, y.clone()), reference, x, y)


def test_the_reference_s_casts_say_how_precise_a_kernel_must_be():
    def narrow(x, w):
        return F.silu(x @ w)

    def wide(x, w):
        return F.silu(x.float() @ w.float()).bfloat16()

    x, w = torch.randn(2, 64, 64).bfloat16()
    assert assert_close(wide(x, w), narrow, x, w).ok
    assert "cause narrow_intermediate" in message_of(narrow(x, w), wide, x, w)


def test_the_last_rounding_must_be_to_nearest_even():
    x = (1 + torch.arange(4096) / 256).float()
    half_up = ((x.view(torch.int32) + 0x8000) >> 16).to(torch.int16).view(torch.bfloat16)
    assert assert_close(x.bfloat16(), torch.Tensor.bfloat16, x).ok
    assert "values wrong" in message_of(half_up, torch.Tensor.bfloat16, x)


@pytest.mark.parametrize("name", ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"])
def test_casts_to_fp8(name):
    def cast(x):
        return x.to(getattr(torch, f"float8_{name}"))

    x = torch.randn(2000).abs().bfloat16()
    assert assert_close(cast(x), cast, x).ok and "values wrong" in message_of(cast(x * 1.03), cast, x)


def test_a_float64_reference_requires_float64():
    x = torch.randn(32, 32)
    assert "computes in float64" in message_of(x @ x, lambda x: x.double() @ x.double(), x)


def mlp(x, gate, up, down, hidden=slice(None)):
    return (F.silu(F.linear(x, gate[hidden])) * F.linear(x, up[hidden])) @ down[hidden]


@pytest.mark.slow
def test_a_fused_mlp_of_a_real_size():
    x, weights = torch.randn(4, 4096).bfloat16(), torch.randn(3, 14336, 4096, dtype=torch.bfloat16) / 64
    assert assert_close(mlp(x, *weights), mlp, x, *weights).results[0].bound.noticed < 0.11
    words = message_of(mlp(x, *weights, hidden=slice(-128)), mlp, x, *weights)
    assert "outside the probabilistic error bound, but inside the worst-case bound" in words


def experts(x, weights, scores, largest=lambda scores: scores.topk(2)):
    shares, chosen = largest(scores.softmax(-1, dtype=torch.float32))
    output = torch.zeros_like(x)
    for index, weight in enumerate(weights):
        tokens, slots = torch.where(chosen == index)
        if len(tokens):
            output.index_add_(0, tokens, (x[tokens] @ weight) * shares[tokens, slots, None].to(x.dtype))
    return output


def test_a_tie_among_experts_may_go_either_way_but_is_never_a_failure():
    def last_first(scores):
        values, order = scores.flip(-1).sort(descending=True, stable=True)
        return values[:, :2], 7 - order[:, :2]

    x, weights, scores = (torch.randn(*shape).bfloat16() for shape in ((64, 32), (8, 32, 32), (64, 8)))
    scores[::4, 1], scores[::4, 3], scores[::4, 6] = 5, 4, 4
    for largest in (partial(torch.topk, k=2), last_first):
        assert assert_close(experts(x, weights, scores, largest), experts, x, weights, scores).ok
    words = message_of(experts(x, weights, scores, partial(torch.topk, k=1)), experts, x, weights, scores)
    assert "unproved" in words and "topk at test_references.py" in words


def test_an_index_is_one_of_those_that_tie():
    x = torch.tensor([[1.0, 3, 2, 3], [4, 1, 2, 3]])
    for tied in (1, 3):
        assert assert_close(torch.tensor([tied, 0]), lambda x: x.argmax(1), x).ok
    assert "unproved" in message_of(torch.tensor([2, 0]), lambda x: x.argmax(1), x)
    assert "1 of 1 values wrong" in message_of(torch.tensor([3]), lambda x: x.argmax(1), x[1:])


def test_two_orders_of_a_row_cannot_be_mixed():
    scores = torch.tensor([[5.0, 5, 1, 0], [1, 2, 3, 4]])
    assert assert_close(torch.tensor([[1, 0], [3, 2]]), lambda x: x.topk(2).indices, scores).ok
    assert "unproved" in message_of(torch.tensor([[0, 0], [3, 2]]), lambda x: x.topk(2).indices, scores)
    x = torch.randn(4, 100)
    assert assert_close(x.topk(8).values, lambda x: x.topk(8, sorted=False).values, x).ok


def test_a_module_s_parameters_and_gradients_are_left_as_they_were():
    layer, calls, x = torch.nn.Linear(8, 4), torch.zeros(1), torch.randn(5, 8)

    def backward(x):
        calls.add_(1)
        layer(x).square().sum().backward()
        return layer.weight.grad

    right = backward(x).clone()
    assert assert_close(right, backward, x).ok and "wrong_factor" in message_of(2 * right, backward, x)
    assert calls == 1 and torch.equal(layer.weight.grad, right)


def test_results_are_matched_by_their_keys():
    def both(x):
        return {"sin": x.sin(), "cos": torch.cos(x, out=x.exp())}

    x = torch.randn(20)
    assert assert_close({"cos": x.cos(), "sin": x.sin()}, both, x).ok
    assert "result['cos']" in message_of({"cos": x.sin(), "sin": x.sin()}, both, x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_torch_s_narrow_intermediate_values_pass(dtype):
    def narrow(x, y):
        return (
            x.softmax(0),
            x.log_softmax(1),
            F.mse_loss(x, y, reduction="none"),
            x**3,
            x[:8, :1].abs().rsqrt(),
        )

    x, y = torch.randn(2, 64, 50).to(dtype)
    assert assert_close(narrow(x, y), narrow, x, y).ok


def test_a_bound_that_is_too_wide_for_one_row_proves_nothing():
    def masked(x, mask):
        return (x + mask).softmax(-1)

    x, mask = torch.randn(128, 32).bfloat16(), torch.zeros(128, 1).bfloat16()
    mask[-1] = -1e4
    assert "too wide" in message_of(masked(x, mask), masked, x, mask)


def test_the_bits_of_a_quotient_at_a_power_of_two():
    def exponent(x):
        return ((x / 448).view(torch.int32) >> 23) & 255

    x = torch.tensor([3.5, 300])
    for field in (119, 120):
        assert assert_close(torch.tensor([field, 126]).int(), exponent, x).ok
    for field in (118, 121):
        assert "1 of 2 values wrong" in message_of(torch.tensor([field, 126]).int(), exponent, x)


def test_a_tie_in_one_place_excuses_no_other_place():
    def capped(x):
        y = x / 3
        y[y > 1] = 1
        return y

    assert "4 of 4 values wrong" in message_of(
        torch.full([4], 99.0), capped, torch.tensor([3, 0.3, 0.6, 0.9])
    )
    x = torch.tensor([[1.0, 3, 3], [4, 1, 2]])
    assert "probably a fault" in message_of(torch.tensor([1, 1]), lambda x: x.argmax(1), x, allow="unproved")


def test_large_integers_are_compared_exactly():
    x = torch.tensor([1 << 60, 3])
    assert "1 of 2 values wrong" in message_of(x + torch.tensor([1, 0]), lambda x: x | 0, x)


def test_a_bound_that_admits_zeros_names_its_step():
    def cancelling(x):
        shifted = x + 1000
        return shifted - 1000

    x = torch.randn(100).bfloat16()
    for result in (cancelling(x), torch.zeros_like(x)):
        words = message_of(result, cancelling, x)
        line = cancelling.__code__.co_firstlineno + 2
        assert "too wide" in words and f"sub at test_references.py:{line}" in words
    assert "may round to zero" in message_of(x * 0, lambda x: x * 0, x)
    assert assert_close(cancelling(x), cancelling, x, allow="unproved").allowed == ["unproved"]


def test_special_values():
    x = torch.tensor([[0.0, -torch.inf, 1], [-torch.inf] * 3, [torch.nan, 1, 2]])
    softmax = partial(torch.softmax, dim=1)
    assert assert_close(softmax(x), softmax, x).ok
    assert "6 of 9 values wrong" in message_of(softmax(x).nan_to_num(), softmax, x)
    large = torch.tensor([300.0, 1]).half()
    assert "no finite error bound" in message_of(large * large / 16, lambda x: x * x / 16, large)


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (
            lambda x: F.conv1d(x[None], x[:, :, None])[0],
            "aten.convolution.default, in the step convolution at test_",
        ),
        (lambda x: x + torch.rand_like(x), "which is random"),
        (lambda x: torch.from_numpy(x.numpy() * 2), "cannot follow numpy at test_references.py"),
        (lambda x: x.lgamma(), "aten.lgamma"),
        (lambda x: x[:2], "`actual` has the shape (4, 4), but the reference gives (2, 4)"),
        (lambda x: (x, x), "gives result[0], result[1], but `actual` has result"),
        (lambda x: (x * 1.1).view(torch.int32).bitwise_and_(1), "also viewed as another type"),
        (lambda x: torch.bincount(torch.arange(4), x[0]), "aten.bincount"),
        (lambda x: (x / x.exp().sum().item()).view(2, 8), "but the reference gives (2, 8)"),
        (torch.ones(4, 4), "not its result"),
    ],
)
def test_what_is_not_covered_is_refused(reference, words):
    x = torch.randn(4, 4)
    with pytest.raises(ValueError, match=re.escape(words)):
        assert_close(x, reference, x)
