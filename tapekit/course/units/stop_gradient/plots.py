"""The entropy estimators beside the exact slope."""

from collections.abc import Mapping, Sequence
from typing import Any


def plot_entropy_slopes(sigmas: Any, slopes: Mapping[str, Sequence[float]]) -> None:
    import matplotlib.pyplot as plt

    _, panels = plt.subplots(1, len(slopes), figsize=(9, 2.9), sharey=True, layout="constrained", squeeze=False)
    for panel, (name, estimates) in zip(panels[0], slopes.items(), strict=True):
        panel.plot(sigmas, 1 / sigmas, color="black", linewidth=1, label="exact: 1/σ")
        panel.plot(sigmas, estimates, ".", label="one batch")
        panel.set(title=name, xlabel="σ")
    panels[0, 0].set_ylabel("dH/dσ")
    panels[0, 0].legend()
    plt.show()
