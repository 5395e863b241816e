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
    stack_layouts: [out_in, in_out]
    integers:
      - {element: int8, fields: {codes: {tensor: "{weight}", dtypes: I8}, scales: "{weight}_scale"}}
      - when: [{quantization_config/quant_algo: W4A16_AWQ}, {hf_quant_config.json/quantization/quant_algo: W4A16_AWQ}]
        element: int4
        fields: {codes: {tensor: "{weight}", dtypes: U8, packed: rows}, scales: "{weight}_scale"}
    recipes: [modelopt*, plain]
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
          W8A16: integer
          W8A8_SQ_PER_CHANNEL: integer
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
    integers:
      - &packed_with_zero_points
        when: {quantization_config/config_groups/*/weights/symmetric: "false"}
        element: int
        bits: quantization_config/config_groups/*/weights/num_bits
        fields:
          codes: &packed {tensor: "{weight}_packed", dtypes: I32, packed: columns, offset_binary: true}
          scales: "{weight}_scale"
          zero_points: &packed_zero_points {tensor: "{weight}_zero_point", packed: rows, offset_binary: true}
        shape: "{weight}_shape"
        group_index: "{weight}_g_idx"
        input_zero_point: "{layer}.input_zero_point"
        contradicted_by: {quantization_config/format: int-quantized}
      - <<: *packed_with_zero_points
        contradicted_by: &packed_format {quantization_config/format: pack-quantized}
        fields: {codes: &bytes {tensor: "{weight}", dtypes: I8}, scales: "{weight}_scale", zero_points: *packed_zero_points}
      - &packed_symmetric
        <<: *packed_with_zero_points
        when: {quantization_config/config_groups/*/weights/symmetric: "true"}
        fields: {codes: *packed, scales: "{weight}_scale"}
        zeros: "{weight}_zero_point"
      - {<<: *packed_symmetric, contradicted_by: *packed_format, fields: {codes: *bytes, scales: "{weight}_scale"}}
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
        means: {channel: row, -1: row}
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

  fbgemm:
    writer: FBGEMM
    when: {quantization_config/quant_method: fbgemm_fp8}
    scale: "{weight}_scale"
    stack_layouts: in_out
    claims:
      - {what: format, at: quantization_config/quant_method, means: {fbgemm_fp8: e4m3fn_row}}
    ignored: quantization_config/modules_to_not_convert/*

  mistral:
    writer: Mistral
    when: {params.json/quantization/qformat_weight: "*"}
    scale: "{layer}.qscale_weight"
    input_scale: "{layer}.qscale_act"
    needs_input_scale: {params.json/quantization/qscheme_act: tensor}
    claims:
      - {what: format, at: params.json/quantization/qformat_weight, means: {fp8_e4m3: e4m3fn}}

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
    integers:
      - element: uint
        bits: ["quantization/{layer}/bits", quantization/bits]
        fields:
          codes: {tensor: "{weight}", dtypes: U32, packed: columns}
          scales: "{layer}.scales"
          offsets: "{layer}.biases"
        contradicted_by: {"quantization/{layer}": "false"}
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
    integers:
      - &torchao_int8
        when: {"header/{weight}/_type": Int8Tensor}
        element: int8
        fields: &torchao_fields
          codes: {tensor: "{layer}._{param}_qdata", dtypes: I8}
          scales: "{layer}._{param}_scale"
        zeros: "{layer}._{param}_zero_point"
      - &torchao_intx
        <<: *torchao_int8
        when: {"header/{weight}/_type": IntxUnpackedToInt8Tensor}
        element: int
        bits: "header/{weight}/_data/target_dtype/_data"
      - <<: *torchao_int8
        fields: &torchao_zero_points {<<: *torchao_fields, zero_points: "{layer}._{param}_zero_point"}
        zeros: []
      - {<<: *torchao_intx, fields: *torchao_zero_points, zeros: []}
      - when: {"header/{weight}/_type": Int4Tensor}
        element: int4
        fields:
          codes: {tensor: "{layer}._{param}_qdata", packed: columns}
          scales: {tensor: "{layer}._{param}_scale", transposed: true}
          offsets: {tensor: "{layer}._{param}_zero_point", transposed: true}
    recipes: torchao*
    claims:
      - what: format
        at: "header/{weight}/_type"
        means: {Float8Tensor: *fp8, NVFP4Tensor: nvfp4, Int8Tensor: integer, IntxUnpackedToInt8Tensor: integer,
                Int4Tensor: integer}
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
    when: [{header/_quantization_metadata: "*"}, {tensors/*: "*.comfy_quant"}]
    marker: "{layer}.comfy_quant"
    scale: "{weight}_scale"
    tensor_scale: "{weight}_scale_2"
    input_scale: "{layer}.input_scale"
    layout: high_first
    scale_layouts: swizzled
    recipes: comfyui
    claims:
      - what: format
        at: ["header/_quantization_metadata/layers/{layer}/format", "tensors/{layer}.comfy_quant/format"]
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
    calibrated: {header/quantize.imatrix.entries_count: "*"}

  gptq:
    writer: GPTQ
    when: [{quantization_config/quant_method: gptq}, {quantize_config.json/desc_act: "*"}]
    codes: "{layer}.qweight"
    scale: "{layer}.scales"
    integers:
      - &gptq_v2
        when: &v2
          - {quantization_config/checkpoint_format: gptq_v2}
          - {quantization_config/format: gptq_v2}
          - {quantize_config.json/checkpoint_format: gptq_v2}
        element: uint
        bits: [quantization_config/bits, quantization_config/dynamic/*/bits, quantize_config.json/bits]
        fields: &gptq_fields
          codes: {tensor: "{layer}.qweight", dtypes: I32, transposed: true, packed: columns}
          scales: {tensor: "{layer}.scales", transposed: true}
          zero_points: &qzeros {tensor: "{layer}.qzeros", transposed: true, packed: rows}
        group_index: "{layer}.g_idx"
        symmetric: [quantization_config/sym, quantization_config/dynamic/*/sym, quantization_config/extra_config/*/sym]
        act_order: [quantization_config/desc_act, quantization_config/dynamic/*/desc_act]
        contradicted_by: {quantization_config/checkpoint_format: marlin}
      - <<: *gptq_v2
        when: []
        unless: *v2
        fields: {<<: *gptq_fields, zero_points: {<<: *qzeros, minus_one: true}}
    recipes: auto_round*
    claims:
      - {what: format, at: quantization_config/quant_method, means: {gptq: integer}}
      - &group_size
        what: size
        at: [quantization_config/group_size, quantization_config/dynamic/*/group_size, quantize_config.json/group_size]
        means: {-1: row}

  awq:
    writer: AWQ
    when: {quantization_config/quant_method: awq}
    codes: "{layer}.qweight"
    scale: "{layer}.scales"
    integers:
      - unless: [{quantization_config/version: gemv*}, {quantization_config/version: marlin}, {quantization_config/backend: llm-awq}]
        element: uint4
        fields:
          codes: &awq_order
            {tensor: "{layer}.qweight", dtypes: I32, transposed: true, packed: rows, order: [0, 4, 1, 5, 2, 6, 3, 7]}
          scales: {tensor: "{layer}.scales", transposed: true}
          zero_points: {<<: *awq_order, tensor: "{layer}.qzeros"}
        bits: quantization_config/bits
        asymmetric: quantization_config/zero_point
    recipes: auto_round*
    claims:
      - {what: format, at: quantization_config/quant_method, means: {awq: integer}}
      - *group_size
    ignored: quantization_config/modules_to_not_convert/*

  bitsandbytes:
    when: [{quantization_config/quant_method: bitsandbytes}, {tensors/*: "*.quant_state.bitsandbytes__*"}]
    scale: ["{weight}.absmax", "{layer}.SCB"]
    integers:
      - when: {"tensors/{weight}.quant_state.bitsandbytes__nf4/nested_blocksize": 256}
        element: nf4_double
        contradicted_by: &in_8_bits {quantization_config/load_in_8bit: "true"}
        flat: true
        shape: &nf4_shape "tensors/{weight}.quant_state.bitsandbytes__nf4/shape"
        fields: &double_fields
          codes: &nibbles {tensor: "{weight}", packed: columns, order: [1, 0], table: "{weight}.quant_map"}
          scales: {tensor: "{weight}.absmax", table: "{weight}.nested_quant_map"}
          nested_scales: "{weight}.nested_absmax"
          nested_offset: {at: "tensors/{weight}.quant_state.bitsandbytes__nf4/nested_offset"}
      - when: {"tensors/{weight}.quant_state.bitsandbytes__fp4/nested_blocksize": 256}
        element: bnb_fp4_double
        contradicted_by: *in_8_bits
        flat: true
        shape: &fp4_shape "tensors/{weight}.quant_state.bitsandbytes__fp4/shape"
        fields:
          <<: *double_fields
          nested_offset: {at: "tensors/{weight}.quant_state.bitsandbytes__fp4/nested_offset"}
      - when: {"tensors/{weight}.quant_state.bitsandbytes__nf4/quant_type": nf4}
        element: nf4
        contradicted_by: *in_8_bits
        flat: true
        shape: *nf4_shape
        fields: &single_fields {codes: *nibbles, scales: "{weight}.absmax"}
      - when: {"tensors/{weight}.quant_state.bitsandbytes__fp4/quant_type": fp4}
        element: bnb_fp4
        contradicted_by: *in_8_bits
        flat: true
        shape: *fp4_shape
        fields: *single_fields
      - element: bnb_int8
        contradicted_by: {quantization_config/load_in_4bit: "true"}
        fields: {codes: {tensor: "{weight}", dtypes: I8}, scales: "{layer}.SCB"}
        zeros: "{layer}.weight_format"
    recipes: bitsandbytes*
    claims:
      - {what: format, at: quantization_config/quant_method, means: {bitsandbytes: integer}}
      - what: size
        at:
          - "tensors/{weight}.quant_state.bitsandbytes__nf4/blocksize"
          - "tensors/{weight}.quant_state.bitsandbytes__fp4/blocksize"
    ignored: quantization_config/llm_int8_skip_modules/*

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
  optional: ["*.attn.bias", "*.attention.bias", "*.masked_bias", "*.inv_freq", "*.position_ids"]
  extra:
    # The scales of an unquantized weight's inputs, and of the KV cache.
    - "*.input_scale"
    - "*.input_global_scale"
    - "*.[qkv]_scale"
    - "*.kv_scale"
    - "*.prob_scale"
    - "*_proj.output_scale"
    - "*_fake_quantizer.qscale_act"
    # Markers, and tables that GGUF's converter computes from the config.
    - "*scaled_fp8"
    - rope_freqs.weight
    - rope_factors_*.weight
  embeddings: [embed_tokens, wte, shared, word_embeddings, tok_embeddings]
  gate_up_alternate: gpt_oss

  # AWQ and SmoothQuant multiply the columns of these weights by factors, and divide a partner by the same.
  # The first entry that fits a weight counts. Its partner is the nearest one that the model has.
  rescaling:
    # These models have their norms after each block, where the residual reads them too.
    - weights: [q_proj, k_proj, v_proj, gate_proj, up_proj, fc1]
      when: [{model_type: "olmo[23]"}, {model_type: exaone4}, {model_type: bart}, {model_type: marian},
             {do_layer_norm_before: "false"}]
    # Without a gate, a factor passes through ReLU and through no other activation.
    - {weights: down_proj, when: [{hidden_act: relu2}, {hidden_act: xielu}]}
    - weights: [fc2, DenseReluDense.wo]
      partners: [wi_1, wi, fc1]
      when: [{activation_function: relu}, {hidden_act: relu}, {dense_act_fn: relu}]
    - {weights: [encoder_attn.k_proj, encoder_attn.v_proj, EncDecAttention.k, EncDecAttention.v]}
    - {weights: encoder_attn.q_proj, partners: encoder_attn_layer_norm}
    - {weights: q_b_proj, partners: q_a_layernorm}
    - {weights: kv_b_proj, partners: kv_a_layernorm}
    - weights: [q_proj, k_proj, v_proj, qkv_proj, query_key_value, W_pack, c_attn, qkv, q, k, v, wq, wk, wv,
                q_a_proj, kv_a_proj_with_mqa, "linear_attn.in_proj_*"]
      partners: [input_layernorm, attention_norm, self_attn_layer_norm, ln_attn, ln_1, norm1, layer_norm1, layer_norm]
    - weights: [gate_proj, up_proj, gate_up_proj, w1, w3, fc1, c_fc, dense_h_to_4h, wi, wi_0, wi_1,
                gate, router, shared_expert_gate]
      partners: [pre_feedforward_layernorm, post_attention_layernorm, ffn_norm, final_layer_norm, ln_mlp, ln_2,
                 norm2, layer_norm2, layer_norm, input_layernorm]
    - {weights: [o_proj, out_proj, o, attention.wo, attn.c_proj], partners: [v_proj, qkv_proj, W_pack, v, wv, c_attn]}
    - {weights: [down_proj, w2, wo], partners: [up_proj, gate_up_proj, w3, wi_1]}
    - {weights: lm_head, partners: model.norm, when: {tie_word_embeddings: "false"}}
    - {weights: [attention.dense, self_attention.dense, dense_4h_to_h, mlp.c_proj, fc2]}
  input_factors: pre_quant_scale
  norms_add_one: [gemma, gemma2, gemma3, gemma3_text, nemotron, qwen3_next, qwen3_5, qwen3_5_text, qwen3_5_moe,
                  qwen3_5_moe_text]

  # What llama.cpp's converter does to tensors, from its conversion/ folder.
  gguf_as_they_are: [chatglm, command-r, exaone, exaone4, gemma4, gpt-oss, gpt2, llama4, minicpm3, olmo2, olmoe, phi2,
                     phi3, qwen, qwen2, qwen2moe, qwen2vl, qwen3, qwen3moe, qwen3vl, seed_oss, starcoder, starcoder2, t5]
  gguf_interleaved: [arcee, arctic, deci, deepseek, granite, granitemoe, llama, minicpm, mistral3, olmo, smollm3]
  gguf_changes:
    - {architectures: [qwen3next, qwen35, qwen35moe], tensors: "*.linear_attn.norm.weight", change: none}
    - {architectures: qwen3next, tensors: "*.in_proj_qkvz.weight", change: not_checked}
    - {architectures: [qwen35, qwen35moe], tensors: "*.linear_attn.*", change: not_checked}
    - architectures: [gemma, gemma2, gemma3, nemotron, qwen3next, qwen35, qwen35moe]
      tensors: "*norm.weight"
      change: add_one
    - {architectures: [mamba, mamba2, jamba, qwen3next], tensors: "*.A_log", change: negative_exp}
    - {architectures: [gptneox, bloom, falcon], tensors: "*.query_key_value.*", change: group_qkv}
    - {architectures: deepseek2, tensors: "*.kv_b_proj.weight", change: split_heads}
    - {architectures: gemma3, tensors: "*embed_tokens.weight", change: drop_last_rows}
    - {architectures: bert, tensors: "*position_embeddings.weight", change: drop_first_rows}
  gguf_elsewhere: ["*visual.*", "*vision_*", "*audio_*", "*projector.*", "mtp.*", "*pooler.*", "cls.*"]
