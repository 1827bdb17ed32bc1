"""The README's chart: end-to-end speed against gensim and fastText, and the quality of each."""

from pathlib import Path

from suites.context import ChartBar

COLOURS = {"w2v_xp": "#1f6fb4", "gensim": "#b0b0b0", "fastText": "#e0a040"}
TITLES = "million words/s, from text to saved model", "word similarity", "analogy accuracy"


def draw_chart(bars: list[ChartBar], path: Path) -> None:
    from matplotlib.figure import Figure

    jobs = list(dict.fromkeys(bar.job for bar in bars))
    figure = Figure((9, 0.9 + 0.7 * len(jobs)), dpi=110, layout="constrained")
    panels, legend = figure.subplots(1, 3, sharey=True, width_ratios=(2, 1, 1)), {}
    for job, library, *values in bars:
        position = jobs.index(job) + (-0.2 if library == "w2v_xp" else 0.2)
        for axes, value in zip(panels, values, strict=True):
            legend[library] = axes.barh(position, value, 0.38, color=COLOURS[library])
            axes.bar_label(legend[library], fmt="%.3g", padding=3)
    for axes, title in zip(panels, TITLES, strict=True):
        axes.set(title=title, xticks=[], yticks=range(len(jobs)), yticklabels=jobs)
        axes.set_ylim(len(jobs) - 0.5, -0.5)
        axes.margins(x=0.25)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].legend(legend.values(), legend, frameon=False, loc="lower right")
    figure.savefig(path)
