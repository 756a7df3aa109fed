"""The jobs of query_state.sh that rules name, each as a pattern for the start of its id."""

FIRST_JOB = 710001
JOB_COUNT = 30


def job_id(offset: int, suffix: str = "") -> str:
    return f"{FIRST_JOB + offset}{suffix}"


KILLED_WITH_GPU = job_id(2)
CANCELLED = job_id(3)
CANCELLED_WHILE_HELD = job_id(4)
ENDED_ARRAY = job_id(5)
STARTED_BY_SRUN = job_id(8)
REQUEUED = job_id(9)
WITH_COMMENT_AND_STEP = job_id(10)
RUNNING_WITH_GPUS = job_id(11)
SUSPENDED = job_id(15)
THROTTLED_ARRAY = job_id(16)
THROTTLED_TASKS = job_id(16, r"_(\[|[2-9]|20)")
HETEROGENEOUS = job_id(19)
SECOND_COMPONENT = job_id(20)
IN_RESERVATION = job_id(21)
IN_TWO_PARTITIONS = job_id(23)
WITH_BEGIN_TIME = job_id(25)
WAITING_FOR_GPU = job_id(27)
STRIDED_ARRAY = job_id(29)
ARRAY_TASKS = r"\d+_"
NEVER_STARTED = "|".join([CANCELLED_WHILE_HELD, THROTTLED_TASKS, *(job_id(offset) for offset in range(22, JOB_COUNT))])
