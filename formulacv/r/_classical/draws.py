"""R's random draws as functions, which share one stream as they do in R."""

import inspect
import secrets
from collections.abc import Callable
from functools import wraps
from typing import Any

from formulacv.errors import checked
from formulacv.resampling.stream import RRandom

# As in R, draws differ from run to run until a seed is set.
_stream = RRandom(secrets.randbelow(2**31))


@checked
def set_seed(seed: float, *, sample_kind: str = "Rejection") -> RRandom:
    """Start the stream that `rnorm`, `sample` and the other draws share, and return it.

    Folds and resamples have their own `seed=`. Pass them this stream to draw them from it, as R does.

    R: ``set.seed(seed, sample.kind = )``

    >>> from formulacv.r import rpois, set_seed
    >>> stream = set_seed(1)
    >>> rpois(4, 20)
    array([17, 25, 25, 21])
    """
    global _stream
    _stream = RRandom(seed, sample_kind=sample_kind)
    return _stream


def _on_shared_stream(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method of `RRandom`, as a function without its `self`."""

    @wraps(method)
    def draw(*args: Any, **options: Any) -> Any:
        return method(_stream, *args, **options)

    draw.__signature__ = inspect.signature(getattr(_stream, method.__name__))  # type: ignore[attr-defined]
    draw.__module__ = __name__
    draw.__qualname__ = method.__name__
    return checked(draw)


runif = _on_shared_stream(RRandom.runif)
rnorm = _on_shared_stream(RRandom.rnorm)
rbinom = _on_shared_stream(RRandom.rbinom)
rpois = _on_shared_stream(RRandom.rpois)
rexp = _on_shared_stream(RRandom.rexp)
rgamma = _on_shared_stream(RRandom.rgamma)
rchisq = _on_shared_stream(RRandom.rchisq)
rt = _on_shared_stream(RRandom.rt)
rf = _on_shared_stream(RRandom.rf)
rmvnorm = _on_shared_stream(RRandom.rmvnorm)
arima_sim = _on_shared_stream(RRandom.arima_sim)
sample = _on_shared_stream(RRandom.sample)
