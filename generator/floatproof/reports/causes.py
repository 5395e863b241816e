"""The name of every cause that a check can find, in the order in which several are joined."""

from collections.abc import Iterable

POSITION = "position_dependent"
RAISES = "raises_on_overflow"
UNPROVED = "unproved"
"""No cause, but --allow takes it too."""

_OF_TENSORS = (
    *("inverted_scale", "scales_transposed", "different_scale_layout", "padding_not_zero", "scales_shifted"),
    *("scales_misplaced", "different_extent", "blocks_span_rows", "ignores_strides", "wrong_tail"),
    "outputs_swapped",
)
_OF_BLOCKS = (
    *("nan_from_finite", "different_scale_rule", "inexact_log2", "scale_wraps", "scale_off_by_constant"),
    *("constant_scale", "amax_divided_first", "wrong_amax", "scale_clamped", "epsilon_added"),
    *("amax_overflows", "scale_clips"),
    *("scale_wastes_range", "smallest_scale", "swapped_nibbles", "different_layout", "wrong_element_format"),
)
_OF_INTEGERS = (
    *("zero_point_off_by_one", "zero_point_wraps", "offset_applied_twice", "offset_ignored", "wrong_offset"),
    *("ignored_group_index", "code_wraps", "stray_scales"),
)
_OF_DOT_PRODUCTS = (
    *("dropped_lane", "repeated_lane", "wrong_factor", "wrong_addend", "product_overflow", "scale_ignored"),
    *("wrong_scale_block", "narrow_operands", "narrow_products", "narrow_accumulator", "other_unit"),
)
_OF_KERNELS = (
    *("unwritten_outputs", "narrow_intermediate", "missing_maximum", "missing_rescale", "masked_tile"),
    *("padding_counted", "misplaced_epsilon", "wrong_variance", "wrong_weight", "mask_off_by_one"),
    *("wrong_mask", "wrong_softmax_scale", "transposed_operand"),
)
_OF_ARITHMETIC = (
    *("not_fused", "rounds_before_denormalising", "far_operand_dropped", "division_by_reciprocal"),
    "other_minimum_family",
)
_OF_FUNCTIONS = (
    *("tanh_form", "erf_form", "intermediate_overflow", "cancellation", "clamped", "lost_range_reduction"),
)
_OF_CASTS = (
    *("different_format", "code_as_number", "wrong_bias", "code_offset", "lost_sticky_bits"),
    *("truncation", "wrong_tie_rule"),
    *("wrong_rounding", "rounding_threshold", "wrong_increment", "lost_carry", "hidden_bit_lost"),
    *("misplaced_field", "stuck_bits", "stray_bit", "sign_lost", "wrong_sign", "subnormals_as_normals"),
    *("subnormals_misscaled", "flushes_subnormals", "underflow_threshold", "shift_wraps", "exponent_wraps"),
    *("overflow_before_rounding", "overflow_threshold", "different_clamp", "different_policy"),
    *("mixed_policies", "ignores_own_specification"),
    *("constant_output", "top_binade_as_special", "specials_as_numbers"),
    *("special_to_constant", "nan_lost", "zero_sign_lost", "wrong_zero_sign", "negative_zero_as_nan"),
    *("different_nan_code", "different_tininess", "wrong_constant"),
)
CAUSES = (
    *_OF_TENSORS,
    *_OF_BLOCKS,
    *_OF_INTEGERS,
    *_OF_DOT_PRODUCTS,
    *_OF_FUNCTIONS,
    *_OF_KERNELS,
    "double_rounding",
    *_OF_ARITHMETIC,
    *_OF_CASTS,
    RAISES,
    POSITION,
)


OF_AUDITS = (
    *("unsupported", "nan_codes", "nan_scale", "zero_scale", "negative_scale", "wild_scale", "missing_scale"),
    *("orphaned_scale", "misshapen_scale", "missing_tensor", "extra_tensor", "stored_twice", "norm_offset"),
    *("stray_codes", "permuted_rows", "invalid_codes", "wrong_group_index", "wrong_table"),
    *("nan_in_original", "weights_lost", "zero_rows", "zero_columns", "wrong_codes", "different_weights"),
    *("changed", "rescaled", "different_shape", "transposed", "other_weights", "other_scales"),
    *("different_model", "own_original", "output_error", "wrong_input_scale", "config_mismatch"),
)
"""The further names that an audit's --allow takes."""


def joined(causes: Iterable[str]) -> str | None:
    """Causes joined by "+" in their usual order. A cause from a user's catalog comes first."""
    names = dict.fromkeys(name for cause in causes for name in cause.split("+"))
    return "+".join(sorted(names, key=place_of)) or None


def place_of(cause: str) -> int:
    first = cause.partition("+")[0]
    return CAUSES.index(first) if first in CAUSES else -1
