"""PySpark."""

from __future__ import annotations

import sys
from dataclasses import replace
from types import FunctionType
from typing import Any

from pickle_magic._inspect.patterns import has_type
from pickle_magic._inspect.peek import attribute
from pickle_magic._inspect.static import (
    MISSING,
    instance_dict,
    is_class,
    is_closure_from,
)
from pickle_magic._libraries.base import LibraryName, Sender, TypeAdvice
from pickle_magic._libraries.rules import ClassRule, Dump, Reduction
from pickle_magic._targets.description import Sending, TargetSpec
from pickle_magic._targets.spark.failures import SIGNS


def _sending() -> Sending:
    from pickle_magic._targets.spark import plan

    return Sending(plan.public_transport, plan.plan)


def _is_wrapper(value: object) -> bool:
    if type(value) is FunctionType:
        return is_closure_from(value, "pyspark.sql.udf")
    return has_type(value, "pyspark.*.RDD pyspark.sql.udf.UserDefinedFunction")


def _is_in_use() -> bool:
    context = instance_dict(sys.modules.get("pyspark")).get("SparkContext")
    return is_class(context) and attribute(context, "_active_spark_context") not in (None, MISSING)


def _broadcast(broadcast: Any, dump: Dump) -> Reduction:
    """Its reducer attaches it to the next job, whichever that is."""
    if broadcast._jbroadcast is None:
        dump.real(broadcast)  # refuses
    return dump.stand_in(broadcast)


_SPARK = TargetSpec(
    "spark",
    _sending,
    position=6,
    needs="pyspark",
    install="pyspark",
    is_wrapper=_is_wrapper,
    is_in_use=_is_in_use,
    cloudpickle="pyspark.cloudpickle",
    ships_a_module="send the file with `spark.sparkContext.addPyFile`",
    shared_lock="a service outside Spark",
    shared_queue="an accumulator",
)

ENTRIES = [
    _SPARK,
    replace(
        _SPARK,
        role="broadcast",
        sends_code_by_name=True,
        cloudpickle="",
        by_value_instead="or use it in the task directly, without a broadcast",
    ),
    SIGNS,
    LibraryName("pyspark", "Spark"),
    ClassRule("pyspark.core.broadcast.Broadcast pyspark.broadcast.Broadcast", _broadcast),
    Sender("pyspark.*", but="*.PipelinedRDD *.UserDefinedFunction"),
    TypeAdvice(
        "pyspark.*.SparkContext pyspark.*.SparkSession pyspark.*.SQLContext py4j.*",
        "a Spark session",
        "Spark's session and context exist only on the driver, and a task cannot start Spark work",
        instead="use {it} on the driver first, and give the task the plain result or a broadcast of it",
    ),
    TypeAdvice(
        "pyspark.*.DataFrame pyspark.*.RDD pyspark.*.Column",
        "a Spark collection",
        "a Spark DataFrame, column or RDD is a plan on the driver, not the data",
        instead="join with {it} instead; if it is small, `collect()` it on the driver and broadcast the rows",
    ),
]
