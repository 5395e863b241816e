import torch
from safetensors.torch import save_file


def record_inputs(model, batches, path):
    rows = {}

    def keep(module, arguments):
        inputs = arguments[0].reshape(-1, module.in_features)
        rows.setdefault(names[module], []).append(inputs.to("cpu", copy=True))

    names = {module: name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)}
    hooks = [module.register_forward_pre_hook(keep) for module in names]
    with torch.no_grad():
        for batch in batches:
            model(**batch)
    for hook in hooks:
        hook.remove()
    save_file({name: torch.cat(parts) for name, parts in rows.items()}, path)
