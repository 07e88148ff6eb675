"""The pickler of joblib's multiprocessing backend, for `send_by_value`."""

from pickle_magic._libraries.live_state import PoolPickler

ENTRIES = [PoolPickler("joblib.pool:CustomizablePickler")]
