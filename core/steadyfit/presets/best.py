"""The best recipes that we know for a linear model under `record` noise. benchmarks/best_linear.py chose them."""

from collections.abc import Iterator

from steadyfit.presets.preset import Case
from steadyfit.presets.setting import Setting

_BUDGETS = (1 / 128, 1 / 1024)
_SGD = {"learning_rate": 1, "weight_decay": 1e-4}


def best_linear(setting: Setting) -> Iterator[Case]:
    """Yield one recipe for each budget. Each was best on validation rows at its own budget, and reports both."""
    scale = setting.scale
    data = setting.features("imagenet") | setting.split(scale.linear_rows, scale.linear_rows)
    components = min(256, setting.feature_count, max(setting.public_rows(scale.linear_rows) // 2, 1))
    whitened = [{"kind": "pca", "components": components, "whiten": True}, {"kind": "unit_norm", "scale": 4}]
    for budget, epochs in [("1/128", 50), ("1/1024", 15)]:
        spec = {
            "data": data | {"transforms": [*data.get("transforms", []), *whitened]},
            "pretrain": {"epochs": min(50, scale.most_linear_epochs), **_SGD},
            "replicas": {"count": 32},
            "training": {
                "epochs": min(epochs, scale.most_linear_epochs),
                "clipping": {"kind": "sample", "max_norm": 2},
                **_SGD,
            },
            "privacy": [{"shape": "feature", "budget": each, "draws": scale.draws} for each in _BUDGETS],
        }
        yield Case(f"best at {budget}", spec)
