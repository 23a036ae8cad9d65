"""Files of observations: CSV, TSV, JSON and JSON Lines, read as people really save them."""

from blackboard.interfaces.files.columns import PARAMETERS
from blackboard.interfaces.files.dates import DATE_ORDERS, DateOrder
from blackboard.interfaces.files.reader import FORMATS, ObservationFile, Row

__all__ = ["DATE_ORDERS", "FORMATS", "PARAMETERS", "DateOrder", "ObservationFile", "Row"]
