"""Reading an exporter's page."""

import requests

from gpulake.tasks.sample.scrape import parse_line, parse_series


def scrape(url):
    """(metric, labels, value) for each sample."""
    lines = [parse_line(line) for line in requests.get(url, timeout=30).text.splitlines() if not line.startswith("#")]
    return [(*parse_series(line.series), line.value) for line in lines]


def values(url, metric, *names):
    return {tuple(labels.get(name) for name in names): value for found, labels, value in scrape(url) if found == metric}
