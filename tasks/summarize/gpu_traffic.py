"""The bytes that crossed PCIe to and from a run's boards."""

from collections.abc import Iterator, Sequence

from gpulake.schemas.gpu.nvidia import NVML, NVML_WHOLE_PCIE_RATE
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.records.run import Run
from gpulake.tasks.summarize.figures import total_figure
from gpulake.tasks.summarize.summaries import Summary


def pcie_figures(run: Run, summaries: Sequence[Summary]) -> Iterator[Result]:
    """Only where the driver's rates cover all of the time."""
    boards = {device.gpu_uuid for device in run.devices if device.assigned}
    ours = [summary for summary in summaries if summary.source == NVML and summary.entity.gpu_uuid in boards]
    if not any(summary.series.metric == NVML_WHOLE_PCIE_RATE for summary in ours):
        return
    for signal in ("gpu_pcie_rx_bytes", "gpu_pcie_tx_bytes"):
        growths = [summary.growth for summary in ours if summary.metric.signal == signal and summary.growth]
        if not growths:
            continue
        coverage = min(growth.seconds for growth in growths) / run.window.seconds if len(growths) == len(boards) else 0
        total = sum(growth.increase for growth in growths)
        method = f"nvml: GPM's rates added up, over {len(growths)} of {len(boards)} whole boards"
        yield total_figure(signal, total, "bytes", "gpu", method, coverage, better=None)
