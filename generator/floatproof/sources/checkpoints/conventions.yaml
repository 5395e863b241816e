# How writers store quantized weights. A catalog may have the same keys: see site/docs/manual/conventions.md.
# Where a checkpoint has no config, the first of those that fit a weight's names best is the likeliest.
schema_version: 1

conventions:
  modelopt:
    writer: TensorRT Model Optimizer
    when:
      - {quantization_config/quant_method: modelopt*}
      - {hf_quant_config.json/producer/name: modelopt}
    scale: ["{weight}_scale", "{weight}_weight_scale"]
    tensor_scale: ["{weight}_scale_2", "{weight}_weight_scale_2"]
    input_scale: ["{layer}.input_scale", "{weight}_input_scale"]
    needs_input_scale: {quantization_config/config_groups/*/input_activations/dynamic: "false"}
    recipes: modelopt*
    claims:
      - what: format
        at: quantization_config/quant_algo
        means: &algorithms
          FP8: e4m3fn_tensor
          FP8_PER_CHANNEL_PER_TOKEN: e4m3fn_row
          FP8_PB_WO: e4m3fn_128x128
          MXFP8: mxfp8_e4m3
          MXFP4: mxfp4
          NVFP4: nvfp4
          NVFP4_AWQ: nvfp4
          INT8: integer
          W4A16_AWQ: integer
      - {what: format, at: hf_quant_config.json/quantization/quant_algo, means: *algorithms}
      - what: size
        at: [hf_quant_config.json/quantization/group_size, hf_quant_config.json/quantization/quant_algo]
        means: {FP8: tensor, FP8_PB_WO: 128x128, MIXED_PRECISION: [tensor, row, 16, 32, 128x128]}
      - &bits
        what: format
        at: quantization_config/config_groups/*/weights/num_bits
        means: {8: &fp8 [e4m3fn, e4m3fnuz, e5m2, e5m2fnuz], 6: float6_e2m3fn, 4: float4_e2m1fn}
      - what: size
        at:
          - quantization_config/config_groups/*/weights/block_structure
          - quantization_config/config_groups/*/weights/group_size
          - quantization_config/config_groups/*/weights/strategy
          - quantization_config/quant_algo
        means: {channel: row, FP8: tensor, MIXED_PRECISION: [tensor, row, 16, 32, 128x128]}
    groups: quantization_config/config_groups/*
    ignored: [quantization_config/ignore/*, hf_quant_config.json/quantization/exclude_modules/*]
    covers_linear: &all_linear {quantization_config/config_groups/*/targets/*: Linear}

  compressed_tensors:
    writer: compressed-tensors
    when: {quantization_config/quant_method: compressed-tensors}
    codes: ["{weight}_packed", "{weight}"]
    scale: "{weight}_scale"
    tensor_scale: "{weight}_global_scale"
    scales_divide: true
    input_scale: ["{layer}.input_scale", "{layer}.input_global_scale"]
    needs_input_scale:
      - {quantization_config/config_groups/*/input_activations/dynamic: "false"}
      - {quantization_config/config_groups/*/input_activations/dynamic: local}
    recipes: compressed_tensors*
    claims:
      - what: format
        at: quantization_config/format
        means: &compressors
          float-quantized: *fp8
          mxfp8-quantized: [mxfp8_e4m3, mxfp8_e5m2]
          mxfp6-pack-quantized: mxfp6_e2m3
          mxfp4-pack-quantized: mxfp4
          nvfp4-pack-quantized: nvfp4
          pack-quantized: integer
          int-quantized: integer
      - {what: format, at: quantization_config/config_groups/*/format, means: *compressors}
      - {what: format, at: quantization_config/config_groups/*/weights/type, means: {int: integer}}
      - *bits
      - what: size
        at:
          - quantization_config/config_groups/*/weights/block_structure
          - quantization_config/config_groups/*/weights/group_size
          - quantization_config/config_groups/*/weights/strategy
        means: {channel: row}
    groups: quantization_config/config_groups/*
    ignored: quantization_config/ignore/*
    covers_linear: *all_linear
    simulated: {quantization_config/quantization_status: frozen, quantization_config/format: dense}

  quark:
    writer: AMD Quark
    when: {quantization_config/quant_method: quark}
    scale: ["{weight}_scale", "{weight}_scale_inv"]
    tensor_scale: "{weight}_scale_2"
    input_scale: ["{layer}.input_scale", "{layer}.input_scale_2"]
    needs_input_scale: {quantization_config/global_quant_config/input_tensors/is_dynamic: "false"}
    recipes: quark
    claims:
      - what: format
        at:
          - quantization_config/*/weight/dtype
          - quantization_config/*/weight/0/dtype
          - quantization_config/*/*/weight/dtype
          - quantization_config/*/*/weight/0/dtype
        means:
          fp8_e4m3: [e4m3fn, e4m3fnuz]
          fp8_e5m2: [e5m2, e5m2fnuz]
          fp6_e2m3: float6_e2m3fn
          fp6_e3m2: float6_e3m2fn
          fp4: float4_e2m1fn
          int8: integer
          int4: integer
      - what: size
        at:
          - quantization_config/*/weight/qscheme
          - quantization_config/*/weight/group_size
          - quantization_config/*/weight/block_size
          - quantization_config/*/weight/0/group_size
          - quantization_config/*/*/weight/qscheme
          - quantization_config/*/*/weight/group_size
          - quantization_config/*/*/weight/block_size
          - quantization_config/*/*/weight/0/group_size
        means: {per_tensor: tensor, per_channel: row}
    ignored: quantization_config/exclude/*
    covers_linear: {quantization_config/global_quant_config/weight: "*"}
    simulated: {quantization_config/export/weight_format: fake_quantized}

  fp8:
    writer: transformers or DeepSeek
    when: {quantization_config/quant_method: fp8}
    # In spite of its name, weight_scale_inv multiplies.
    scale: ["{weight}_scale_inv", "{weight}_scale", "{layer}.scale"]
    input_scale: ["{layer}.input_scale", "{layer}.activation_scale"]
    needs_input_scale: {quantization_config/activation_scheme: static}
    recipes: [transformers*, deepgemm*]
    claims:
      - what: format
        at: [quantization_config/quant_method, quantization_config/expert_dtype, expert_dtype]
        means: {fp8: *fp8, fp4: mxfp4}
      - what: size
        at: [quantization_config/weight_block_size, quantization_config/expert_dtype, expert_dtype]
        means: {fp4: 32}
    ignored: [quantization_config/modules_to_not_convert/*, quantization_config/ignored_layers/*]

  gpt_oss:
    writer: gpt-oss
    when: {quantization_config/quant_method: mxfp4}
    codes: ["{weight}_blocks", "{weight}.blocks"]
    scale: ["{weight}_scales", "{weight}.scales"]
    block_axis: true
    claims:
      - {what: format, at: quantization_config/quant_method, means: {mxfp4: mxfp4}}
    ignored: quantization_config/modules_to_not_convert/*

  mlx:
    writer: MLX
    when: {quantization/group_size: "*"}
    scale: "{layer}.scales"
    needs_tensor_scale: false
    recipes: mlx*
    claims:
      - what: format
        at: [quantization/mode, "quantization/{layer}/mode"]
        means: {mxfp8: mxfp8_e4m3, mxfp4: mxfp4, nvfp4: nvfp4, affine: integer}
      - what: format
        at: [quantization/bits, "quantization/{layer}/bits"]
        means: {8: e4m3fn, 4: float4_e2m1fn}
      - {what: size, at: [quantization/group_size, "quantization/{layer}/group_size"]}

  torchao:
    when: [{quantization_config/quant_method: torchao}, {header/tensor_names: "*"}]
    codes: "{layer}._{param}_qdata"
    scale: "{layer}._{param}_scale"
    tensor_scale: "{layer}._{param}_per_tensor_scale"
    needs_tensor_scale: false
    scale_layouts: [row_major, swizzled]
    recipes: torchao
    claims:
      - what: format
        at: "header/{weight}/_type"
        means: {Float8Tensor: *fp8, NVFP4Tensor: nvfp4}
      - what: format
        at: "header/{weight}/_data/elem_dtype/_data"
        means: &torch_types {float8_e4m3fn: e4m3fn, float8_e5m2: e5m2, float4_e2m1fn_x2: float4_e2m1fn}
      - {what: format, at: quantization_config/quant_type/default/_data/weight_dtype/_data, means: *torch_types}
      - what: size
        at:
          - quantization_config/quant_type/default/_data/granularity/_type
          - quantization_config/quant_type/default/_data/granularity/1/_type
          - quantization_config/quant_type/default/_data/block_size
        means: {PerTensor: tensor, PerRow: row}
      - {what: size, at: "header/{weight}/_data/block_size"}
      - what: scale_layout
        at: "header/{weight}/_data/is_swizzled_scales"
        means: {"true": swizzled, "false": row_major}
    ignored: quantization_config/modules_to_not_convert/*

  comfyui:
    writer: ComfyUI
    when: {header/_quantization_metadata: "*"}
    scale: "{weight}_scale"
    tensor_scale: "{weight}_scale_2"
    input_scale: "{layer}.input_scale"
    layout: high_first
    scale_layouts: swizzled
    recipes: comfyui
    claims:
      - what: format
        at: "header/_quantization_metadata/layers/{layer}/format"
        means: {float8_e4m3fn: e4m3fn_tensor, float8_e5m2: e5m2_tensor, mxfp8: mxfp8_e4m3, nvfp4: nvfp4}

  comfyui_scaled_fp8:
    writer: ComfyUI
    when: {tensors/*: "*scaled_fp8"}
    scale: "{layer}.scale_weight"
    input_scale: "{layer}.scale_input"
    recipes: comfyui

  gguf:
    writer: GGUF
    when: {header/GGUF.version: "*"}
    # The file has these scales between its codes.
    scale: "{weight}.block_scales"
    tensor_scale: "{layer}.scale"
    needs_tensor_scale: false
    input_scale: "{layer}.input_scale"
    layout: split_halves
    recipes: [gguf, llama_quantize]

  # Integer formats, which are only listed.
  gptq:
    writer: GPTQ or AWQ
    when: [{quantization_config/quant_method: gptq}, {quantization_config/quant_method: awq}]
    codes: "{layer}.qweight"
    scale: "{layer}.scales"

layers:
  fused:
    - [q_proj, k_proj, v_proj]
    - [gate_proj, up_proj]
    - [w1, w3]
    - [q_a_proj, kv_a_proj_with_mqa]
    - [to_q, to_k, to_v]
    - [q, k, v]
  linear: [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj, lm_head]
  either_way: [c_attn, c_proj, c_fc]
  optional: ["*.attn.bias", "*.masked_bias", "*.inv_freq", "*.position_ids"]
  embeddings: [embed_tokens, wte, shared, word_embeddings]
  gate_up_alternate: gpt_oss
  gguf_interleaved: llama
  gguf_as_they_are: [gpt2, qwen2, qwen3, qwen2moe, qwen3moe]
