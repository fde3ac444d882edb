"""Shows the benchmark's results, as a table or a chart."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from turboloader._util.errors import printable

FIRST = "first_epoch_samples_per_second"
LATER = "later_epochs_samples_per_second"


def _data(report: dict[str, Any]) -> str:
    if report["format"] != "images":
        fields = ", ".join(report["fields"])
        return printable(f"{report['samples']:,} samples of {fields} in {report['path']}")
    origin = "generated photo-like JPEGs" if report["generated"] else f"images in {report['path']}"
    return printable(
        f"{report['samples']:,} {origin}, {report['mean_file_bytes'] / 1e3:.0f} kB each"
    )


def _machine(report: dict[str, Any]) -> str:
    gpu = f", {report['gpu']}" if report["gpu"] else ""
    return f"{report['cpus']} CPUs ({report['cpu']}), {report['simd']} kernels{gpu}"


def print_table(report: dict[str, Any], console: Console) -> None:
    def rate(spread: dict[str, float]) -> str:
        return f"{spread['median']:,.0f} ({spread['min']:,.0f}-{spread['max']:,.0f})"

    results = report["results"]
    rows = {
        "Workers": [str(result["workers"]) for result in results],
        "First epoch, samples/s": [rate(result[FIRST]) for result in results],
        "Later epochs, samples/s": [rate(result[LATER]) for result in results],
        "CPU seconds per sample": [f"{result['cpu_seconds_per_sample']:.3g}" for result in results],
        "Time to first batch, s": [f"{result['first_batch_seconds']:.3f}" for result in results],
        "Memory added (PSS), MB": [f"{r['peak_pss_added_bytes'] / 1e6:,.0f}" for r in results],
    }
    if report["gpu"]:
        rows["GPU memory, MB"] = [f"{r['peak_gpu_bytes'] / 1e6:,.0f}" for r in results]
    table = Table("", box=box.SIMPLE_HEAD)
    for result in results:
        table.add_column(result["name"], justify="right", overflow="fold")
    for title, cells in rows.items():
        table.add_row(title, *cells)

    order = "shuffled by chunks" if report["shuffle"] == "chunks" else "shuffled"
    console.print(f"{_data(report)}, {order}, in batches of {report['batch_size']}")
    if report["recipe"]:
        console.print(report["recipe"])
    if own := [f"{key}={report[key]}" for key in ("cache_bytes", "draft") if report[key]]:
        console.print(f"turboloader has {' and '.join(own)}")
    console.print(f"{_machine(report)}; median (min-max) of {report['rounds']} round(s)")
    console.print(table)
    ours, *peers = results
    for peer in peers:
        first, later = (ours[key]["median"] / peer[key]["median"] for key in (FIRST, LATER))
        console.print(
            f"{ours['name']} runs at {later:.2f}x {peer['name']} ({first:.2f}x in the first epoch)",
            style="bold",
        )


def save_plot(report: dict[str, Any], path: str) -> None:
    from matplotlib.figure import Figure

    results = report["results"]
    figure = Figure(figsize=(8, 1.6 + 0.7 * len(results)), layout="constrained")
    axes = figure.subplots()
    for key, label, color, shift in (
        (FIRST, "first epoch", "#9ecae1", -0.2),
        (LATER, "later epochs", "#2171b5", 0.2),
    ):
        spreads = [result[key] for result in results]
        bars = axes.barh(
            [row + shift for row in range(len(results))],
            [spread["median"] for spread in spreads],
            xerr=[[abs(s[end] - s["median"]) for s in spreads] for end in ("min", "max")],
            height=0.38,
            color=color,
            label=label,
        )
        axes.bar_label(bars, fmt="%.0f", padding=4)
    axes.set_yticks(range(len(results)), [result["name"] for result in results])
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xlabel("samples a second (median and range)")
    axes.set_title(f"{_data(report)}\n{_machine(report)}", fontsize=10, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=150)
