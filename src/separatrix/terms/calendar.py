"""A date, counted in days since 1970, has seasons: its month, its weekday and its hour."""

import numpy as np

from separatrix.runtime.arrays import Floats, Indices

DAYS_IN_YEAR = 365.25
MONTHS = "January February March April May June July August September October November December"
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
PERIODS = {"month": DAYS_IN_YEAR, "weekday": 7.0, "hour": 1.0}  # in days
# A part of the calendar needs this many days of data, or else it would stand in for the trend.
_FEWEST_DAYS = {"month": 1.9 * DAYS_IN_YEAR, "weekday": 14, "hour": 2}


def calendar_names(part: str) -> list[str]:
    hours = [f"{hour:02}:00" for hour in range(24)]
    return {"month": MONTHS.split(), "weekday": WEEKDAYS.split(), "hour": hours}[part]


def calendar_part(days: Floats, part: str) -> Indices:
    """Return each row's index among the months, weekdays or hours, or -1 if it is missing."""
    seconds = np.round(np.nan_to_num(days) * 86400).astype(np.int64)
    if part == "month":
        codes = seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12
    else:
        codes = (seconds // 86400 + 3) % 7 if part == "weekday" else seconds // 3600 % 24
    return np.where(np.isnan(days), -1, codes)


def learnable_parts(days: Floats) -> list[str]:
    """Return the parts of the calendar that these dates span enough of to learn from."""
    days = np.unique(days[~np.isnan(days)])
    # In monthly data, the weekday on which each month starts would be noise.
    is_monthly = len(days) > 1 and np.diff(days).min() >= 28
    parts = ["month"] if is_monthly else _FEWEST_DAYS
    return [part for part in parts if len(days) and days[-1] - days[0] >= _FEWEST_DAYS[part]]
