"""Prometheus metrics. Those that TensorFlow Serving has keep its names, labels and buckets, so its dashboards work."""

import collections
import threading
from collections.abc import Callable, Iterator

import prometheus_client
from prometheus_client.core import GaugeMetricFamily, Metric, UnknownMetricFamily

PATH = "/monitoring/prometheus/metrics"
_MICROSECONDS = [10 * 1.8**power for power in range(33)]
_STATUSES = {
    200: "OK",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    413: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}


class Metrics:
    """Of one model. No label's value comes from a request, so a client cannot add to the series.

    Args:
        waiting: gives the number of images in the queue of each loaded version.
    """

    def __init__(self, model: str, waiting: Callable[[], dict[int, int]]) -> None:
        self._model, self._waiting = model, waiting
        self._requests, self._lock = collections.Counter[str](), threading.Lock()
        self._registry = prometheus_client.CollectorRegistry()
        self._registry.register(self)
        prometheus_client.ProcessCollector(registry=self._registry)
        self._latency = prometheus_client.Histogram(
            ":tensorflow:serving:request_latency",
            "Microseconds from a request's headers to its answer, for those that succeed.",
            ["model_name", "API", "entrypoint"],
            buckets=_MICROSECONDS,
            registry=self._registry,
        ).labels(model, "predict", "REST")
        self._images = prometheus_client.Counter(
            "laso_images",
            "Images answered, by whether they could be read.",
            ["model_name", "readable"],
            registry=self._registry,
        )

    def count_request(self, http_status: int, seconds: float) -> None:
        with self._lock:
            self._requests[_STATUSES.get(http_status, "INVALID_ARGUMENT")] += 1
        if http_status == 200:
            self._latency.observe(1e6 * seconds)

    def count_image(self, is_readable: bool) -> None:
        self._images.labels(self._model, str(is_readable).lower()).inc()

    def page(self) -> tuple[bytes, dict[str, str]]:
        """The body and the headers."""
        return prometheus_client.generate_latest(self._registry), {
            "Content-Type": "text/plain; version=0.0.4; charset=utf-8"
        }

    def collect(self) -> Iterator[Metric]:
        """The count of requests has no type, since the library would add `_total` to a counter's name."""
        requests = UnknownMetricFamily(
            ":tensorflow:serving:request_count", "Requests to predict.", labels=["model_name", "status"]
        )
        with self._lock:
            for status, count in sorted(({"OK": 0} | self._requests).items()):
                requests.add_metric([self._model, status], count)
        waiting = GaugeMetricFamily(
            "laso_waiting_images", "Images in a loaded version's queue.", labels=["model_name", "version"]
        )
        for version, count in self._waiting().items():
            waiting.add_metric([self._model, str(version)], count)
        yield from (requests, waiting)
