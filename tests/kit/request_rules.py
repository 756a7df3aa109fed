"""The known differences between Slurm's and Slalom's answers to requests for resources.

Each rule names the facts that it may explain, and tests the request and both answers. A deliberate
one is named as its row of the compatibility page is. The facts are described in request_probe.py.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from comparison import ABSENT, Basis, Difference, Facts, Rule
from request_counts import CPUS_PER_SOCKET, SOCKETS, cpus_by_node, gpus_by_node, sockets_by_node, unmet_counts
from request_generator import Request

RULES: list[Rule] = []

# Groups of facts that have one cause.
JOB_OUTCOME = r"job|job\.says"
STEP_OUTCOME = r"step|step\.says"
NODE_NAMES = r"\w+\.(NodeList|SLURMD_NODENAME|SLURM_(\w+_)?NODELIST|SLURM_TOPOLOGY_ADDR)"
STEP_CPUS = r"step\.(CPUs|TRES)|task\.SLURM_CPUS_ON_NODE"
JOB_CPUS = rf"job\.(NumCPUs|AllocTRES|CPUs|Mem|CPU_IDs)|\w+\.SLURM_(JOB_CPUS_PER_NODE|CPUS_ON_NODE)|{STEP_CPUS}"
STEP_GPUS = r"step\.TRES|task\.(CUDA_VISIBLE_DEVICES|SLURM_(STEP_GPUS|GPUS_ON_NODE))"
JOB_GPUS = rf"job\.(AllocTRES|GPUs)|\w+\.(CUDA_VISIBLE_DEVICES|SLURM_(JOB_GPUS|GPUS_ON_NODE))|{STEP_GPUS}"
RANKS = r"\w+\.SLURM_(STEP_)?TASKS_PER_NODE|task\.(SLURM_(GTIDS|LOCALID|NODEID|TOPOLOGY_ADDR)|SLURMD_NODENAME)"
JOB_SIZE = rf"job\.Num(Nodes|Tasks)|\w+\.SLURM_(JOB_NUM_NODES|NNODES|NTASKS|NPROCS)|{NODE_NAMES}|{JOB_CPUS}|{JOB_GPUS}"
STEP_SIZE = rf"step\.(Tasks|Dist)|task\.SLURM_(STEP_NUM_\w+|NNODES|NTASKS|NPROCS|DISTRIBUTION)|{NODE_NAMES}|{RANKS}"
STEP_LAYOUT = f"{STEP_SIZE}|{STEP_CPUS}|{STEP_GPUS}"


class Case:
    """A difference, with the request's options by name."""

    def __init__(self, difference: Difference) -> None:
        request = Request.parse(difference.question)
        self.command = request.command
        self.has_threads = request.profile == "threads"
        self.job = dict(option[2:].partition("=")[::2] for option in request.job)
        self.step = dict(option[2:].partition("=")[::2] for option in request.step)
        self.slurm = difference.slurm
        self.slalom = difference.slalom
        self.values = (difference.in_slurm, difference.in_slalom)

    def both(self, fact: str) -> tuple[str, str]:
        """In Slurm, and in Slalom."""
        return self.slurm.get(fact, ABSENT), self.slalom.get(fact, ABSENT)

    def agrees_on(self, *facts: str) -> bool:
        return all(self.slurm.get(fact) == self.slalom.get(fact) for fact in facts)

    def count(self, option: str, default: int = 0) -> int:
        """The job's count, or the high end of its range."""
        return int(re.split("[-:]", self.job.get(option, str(default)))[-1])

    def has(self, *options: str) -> bool:
        """Whether the job has all these options."""
        return all(option in self.job for option in options)

    def has_any(self, *options: str) -> bool:
        return any(option in self.job for option in options)

    def is_on(self, setting: str) -> bool:
        """Whether the cluster has that word of `--set`, or is `busy`."""
        return setting in self.slurm.get("cluster", "")

    def is_placed_only_by_slalom(self) -> bool:
        """Slurm finds no nodes for the job, and what Slalom gives it does meet its options."""
        finds_no_nodes = self.slurm["job"] == "waits" or self.slurm_says("configuration is not|requested min nodes")
        return finds_no_nodes and self.slalom["job"] == "runs" and unmet_counts(self.job, self.slalom) == []

    def has_gpus(self) -> bool:
        return bool(re.search(r"\d", self.slurm.get("job.GPUs", "")))

    def slurm_says(self, pattern: str) -> bool:
        return any(re.search(pattern, self.slurm.get(fact, "")) for fact in ("job.says", "step.says"))


Test = Callable[[Case], bool]


def rule(basis: Basis, name: str, facts: str) -> Callable[[Test], Test]:
    def add(test: Test) -> Test:
        def explains(difference: Difference) -> bool:
            return bool(re.fullmatch(facts, difference.fact)) and test(Case(difference))

        RULES.append(Rule(name, basis, explains))
        return test

    return add


def counts(facts: Facts, fact: str) -> list[int]:
    return [int(word) for word in facts.get(fact, "").split()]


def tres(text: str) -> dict[str, float]:
    """Memory is in megabytes."""
    found = re.findall(r"([\w/]+)=([\d.]+)(G?)", text)
    return {name: float(count) * (1024 if unit else 1) for name, count, unit in found}


def has_other_nodes(case: Case) -> bool:
    """Only these break the row of nodes into runs."""
    breaks_row = case.has_any("exclude", "nodelist") or case.is_on("busy")
    return breaks_row and case.agrees_on("job.NumNodes") and not case.agrees_on("job.NodeList")


# Deliberate differences.


@rule(Basis.DELIBERATE, "A job or step that can never start", JOB_OUTCOME)
def job_never_starts(case: Case) -> bool:
    return case.both("job") == ("waits", "refused")


@rule(Basis.DELIBERATE, "A job or step that can never start", STEP_OUTCOME)
def step_never_starts(case: Case) -> bool:
    return case.both("step") == ("waits", "refused")


@rule(Basis.DELIBERATE, "`--ntasks-per-node` above `--ntasks`", rf"{JOB_OUTCOME}|job\.MinCPUsNode")
def more_tasks_per_node_than_tasks(case: Case) -> bool:
    if not 0 < case.count("ntasks") < case.count("ntasks-per-node"):
        return False
    if case.both("job") == ("refused", "refused"):
        return case.slurm_says("CPU count per node")
    return case.both("job") == ("runs", "runs") or case.is_placed_only_by_slalom()


@rule(Basis.DELIBERATE, "A job that fits, but that Slurm cannot place", JOB_OUTCOME)
def job_fits(case: Case) -> bool:
    """Slurm does place the jobs that count only nodes, tasks, CPUs for each, and GPUs for each node."""
    has_finer_counts = case.has_any(
        "mincpus", "overcommit", "spread-job", "ntasks-per-socket", "ntasks-per-gpu",
        "cpus-per-gpu", "gpus-per-task", "gpus-per-socket",
    )  # fmt: skip
    wants_free_shape = case.is_on("busy") and case.has_any("sockets-per-node", "cores-per-socket", "extra-node-info")
    leaves_nodes_open = case.has("gpus", "ntasks-per-node") and not case.has("nodes")
    return (has_finer_counts or wants_free_shape or leaves_nodes_open) and case.is_placed_only_by_slalom()


@rule(Basis.DELIBERATE, "A job that fits, but that Slurm cannot place", STEP_OUTCOME)
def step_fits(case: Case) -> bool:
    """A limit on the tasks of a core or GPU gives way in a job that has the CPUs, or overcommits them."""
    options = case.job | case.step
    if case.both("step") == ("waits", "runs"):
        return "ntasks-per-core" in options
    if case.both("step") != ("refused", "runs") or not case.slurm_says("More processors"):
        return False
    cpus = int(case.slalom["step.Tasks"]) * int(options.get("cpus-per-task", 1))
    has_limit = "ntasks-per-core" in options or "ntasks-per-gpu" in case.step
    return "overcommit" in options or (has_limit and cpus <= sum(cpus_by_node(case.slalom)))


@rule(Basis.DELIBERATE, "`--cpus-per-gpu` below the tasks", f"{STEP_OUTCOME}|{JOB_SIZE}|{STEP_LAYOUT}")
def fewer_cpus_for_gpus_than_tasks(case: Case) -> bool:
    if not case.has("cpus-per-gpu", "gpus"):
        return False
    return case.count("cpus-per-gpu") * case.count("gpus") < int(case.slalom["job.NumTasks"])


@rule(Basis.DELIBERATE, "`--cpus-per-gpu` below the tasks", STEP_CPUS)
def fewer_cpus_for_one_gpu_than_tasks(case: Case) -> bool:
    has_node_with_one_gpu = "0" in case.slalom["job.GPUs"].split()
    return has_node_with_one_gpu and 0 < case.count("cpus-per-gpu") < case.count("ntasks-per-node")


@rule(Basis.DELIBERATE, "A job's request in `scontrol show job`", r"job\.ReqTRES")
def least_that_would_do(case: Case) -> bool:
    """Slalom's is no less than Slurm's, and no more than what the job then gets."""
    in_slurm, in_slalom = map(tres, case.values)
    allocated = tres(case.slalom["job.AllocTRES"])
    return all(in_slurm.get(name, 0) <= count <= allocated.get(name, 0) for name, count in in_slalom.items())


@rule(
    Basis.DELIBERATE,
    "A job's request in `scontrol show job`",
    r"job\.(TresPer\w+|MemPerTres)|\w+\.SLURM_(GPUS(_PER_\w+)?|MEM_PER_GPU)",
)
def gres_as_typed(case: Case) -> bool:
    in_slurm, in_slalom = case.values
    return in_slalom == f"{in_slurm}:1" or (in_slurm.split(":")[-1] == "0" and in_slalom == ABSENT)


@rule(Basis.DELIBERATE, "Which nodes a job gets", f"{NODE_NAMES}|{JOB_CPUS}|{JOB_GPUS}|{RANKS}")
def shortest_run_of_nodes(case: Case) -> bool:
    """The shares are the same, but for their order."""
    has_same_shares = sorted(cpus_by_node(case.slurm)) == sorted(cpus_by_node(case.slalom))
    return has_other_nodes(case) and (has_same_shares or (case.has("mincpus") and case.agrees_on("job.NumNodes")))


@rule(Basis.DELIBERATE, "Which nodes a job gets", f"{STEP_OUTCOME}|{STEP_LAYOUT}")
def step_names_nodes_of_other_run(case: Case) -> bool:
    return has_other_nodes(case) and bool({"exclude", "nodelist"} & case.step.keys())


@rule(Basis.DELIBERATE, "Which nodes a job gets", f"{JOB_SIZE}|{STEP_OUTCOME}|{STEP_LAYOUT}")
def remnants_first(case: Case) -> bool:
    """On a busy cluster, Slurm fills the partly used nodes even if the job then has more of them."""
    return case.is_on("busy") and not case.agrees_on("job.NodeList") and unmet_counts(case.job, case.slalom) == []


@rule(Basis.DELIBERATE, "Which cores a job gets", r"job\.CPU_IDs")
def last_socket_first(case: Case) -> bool:
    has_choice = case.has_gpus() or case.has("ntasks-per-socket") or case.is_on("busy")
    return has_choice and case.agrees_on("job.CPUs")


@rule(Basis.DELIBERATE, "`CR_Socket`", f"{JOB_CPUS}|{STEP_LAYOUT}")
def fewest_sockets(case: Case) -> bool:
    has_fewer = sum(cpus_by_node(case.slalom)) < sum(cpus_by_node(case.slurm))
    return case.is_on("CR_Socket") and has_fewer and unmet_counts(case.job, case.slalom) == []


@rule(Basis.DELIBERATE, "`CR_CPU` on nodes with threads", JOB_CPUS)
def single_threads(case: Case) -> bool:
    """Both charge the job for the same CPUs, but Slurm keeps other jobs off the rest of their cores."""
    holds_more = sum(cpus_by_node(case.slurm)) > int(case.slurm["job.NumCPUs"])
    return case.is_on("CR_CPU") and holds_more and case.agrees_on("job.NumCPUs")


@rule(Basis.DELIBERATE, "`--gpus-per-socket`", JOB_CPUS)
def cpus_for_those_gpus(case: Case) -> bool:
    return case.has("cpus-per-gpu") and not case.agrees_on("job.GPUs") and gpus_for_every_socket_asked_for(case)


@rule(Basis.DELIBERATE, "`--gpus-per-socket`", JOB_GPUS)
def gpus_for_every_socket_asked_for(case: Case) -> bool:
    """Slurm gives GPUs for the sockets that the job's CPUs happen to be on."""
    sockets = sockets_by_node(case.slurm)
    return case.has("gpus-per-socket") and gpus_by_node(case.slurm) == sockets


@rule(Basis.DELIBERATE, "An `--exact` step on part of a core", r"task\.SLURM_CPUS_ON_NODE")
def exact_step_holds_threads(case: Case) -> bool:
    """Both charge the step the same CPUs, but Slurm holds whole cores for them."""
    is_more = max(counts(case.slurm, "task.SLURM_CPUS_ON_NODE")) > min(counts(case.slalom, "task.SLURM_CPUS_ON_NODE"))
    return case.has_threads and is_more and case.agrees_on("step.CPUs", "task.SLURM_STEP_TASKS_PER_NODE")


@rule(Basis.DELIBERATE, "A step's option that conflicts with its job's", STEP_OUTCOME)
def step_option_beside_inherited_one(case: Case) -> bool:
    exclusive_sets = [
        {"gres", "gpus-per-node"},
        {"ntasks-per-core", "threads-per-core"},
        {"ntasks-per-core", "hint"},
        *({"ntasks-per-gpu", other} for other in ("ntasks-per-node", "gpus-per-task", "gpus-per-socket")),
    ]
    is_split = any(options & case.job.keys() and options & case.step.keys() for options in exclusive_sets)
    has_gpus_in_both = all(any("gpu" in key + value for key, value in side.items()) for side in (case.job, case.step))
    return (is_split and case.slurm_says("mutually exclusive|can not be bigger")) or (
        has_gpus_in_both and case.slurm_says("without type")
    )


@rule(Basis.DELIBERATE, "A step's option that conflicts with its job's", STEP_OUTCOME)
def step_on_fewer_nodes(case: Case) -> bool:
    """The job's count of nodes, or of GPUs, cannot be met on the nodes that the step leaves."""
    if "nodes" not in case.step and case.slurm_says("explicitly excluded|SLURM_JOB_NUM_NODES option incompatible"):
        return True
    has_fewer_nodes = bool({"nodes", "ntasks"} & case.step.keys()) and case.slurm["job.NumNodes"] != "1"
    return case.has("gpus") and "gpus" not in case.step and has_fewer_nodes and case.slurm_says("Invalid generic")


@rule(Basis.DELIBERATE, "A step's option that conflicts with its job's", f"{STEP_OUTCOME}|{STEP_LAYOUT}")
def step_counts_its_own_tasks(case: Case) -> bool:
    """Slurm holds the step to --ntasks-per-gpu: it changes the count, or refuses it."""
    if "ntasks-per-gpu" not in case.job | case.step or "ntasks" not in case.step:
        return False
    has_other_count = case.slurm.get("step.Tasks", case.step["ntasks"]) != case.step["ntasks"]
    return has_other_count or case.slurm_says("Invalid generic")


@rule(Basis.DELIBERATE, "A step's option that conflicts with its job's", r"task\.SLURM_TRES_BIND")
def step_counts_its_own_gpus(case: Case) -> bool:
    return case.has("ntasks-per-gpu") and bool({"gres", "gpus", "gpus-per-node"} & case.step.keys())


@rule(Basis.DELIBERATE, "A step's option that conflicts with its job's", STEP_GPUS)
def step_takes_only_its_tasks_gpus(case: Case) -> bool:
    return case.has("gpus-per-node") and "gpus-per-task" in case.step and case.agrees_on("task.CUDA_VISIBLE_DEVICES")


@rule(Basis.DELIBERATE, "A step that does not fit on the nodes that it names", r"step\.says")
def lacks_cpus_on_named_nodes(case: Case) -> bool:
    names_nodes = bool({"nodelist", "exclude"} & case.step.keys())
    return names_nodes and "configuration is not" in case.values[0] and "More processors" in case.values[1]


@rule(Basis.DELIBERATE, "Variables that repeat an option", r"\w+\.SLURM_(GPUS_PER_TASK|NTASKS_PER_GPU|HINT)")
def variable_that_slurm_leaves_out(case: Case) -> bool:
    given = [(case.job | case.step).get(option) for option in ("gpus-per-task", "ntasks-per-gpu", "hint")]
    return case.values[0] == ABSENT and case.values[1] in given


@rule(Basis.DELIBERATE, "Variables that repeat an option", r"task\.SLURM_MEM_PER_\w+")
def memory_of_the_step(case: Case) -> bool:
    return any(option.startswith("mem") for option in case.step)


@rule(Basis.DELIBERATE, "Variables that repeat an option", r"task\.SLURM_TRES_PER_TASK")
def gpus_of_the_step(case: Case) -> bool:
    return case.has("gpus-per-task") and bool({"gres", "gpus", "gpus-per-node"} & case.step.keys())


@rule(Basis.DELIBERATE, "Variables that repeat an option", r"\w+\.SLURM_NTASKS_PER_NODE")
def tasks_per_node_from_gpus(case: Case) -> bool:
    return case.values[0] == ABSENT and case.has("ntasks", "gpus-per-task") and not case.has("ntasks-per-node")


@rule(Basis.DELIBERATE, "A request with two faults", r"(job|step)\.says")
def same_verdict_after_other_lines(case: Case) -> bool:
    """The last line is the same. Before it, each names another fault, or only the warnings differ."""
    in_slurm, in_slalom = (
        [line for line in text.split(" / ") if not re.search("warning|may never run", line)] for text in case.values
    )
    if not in_slalom or not re.search("error|fatal", in_slalom[-1]) or in_slurm[-1:] != in_slalom[-1:]:
        return False
    return in_slurm == in_slalom or len(in_slurm) == len(in_slalom)


@rule(Basis.DELIBERATE, "A request with two faults", r"(job|step)\.says")
def other_fault_is_named(case: Case) -> bool:
    """Both refuse, and the request does have the fault that Slalom names."""
    in_slurm, in_slalom = case.values
    gpus = [value for option, value in case.job.items() if re.fullmatch("gres|gpus.*", option)]
    has_fault = {
        "without type": len({"100" in value for value in gpus}) == 2,
        "Node count specification": case.job.get("nodes") == "0",
        "more threads per core": not case.has_threads and case.step.get("extra-node-info", "").endswith(":2:2"),
        "Invalid node name": case.has("nodelist", "exclude") or {"nodelist", "exclude"} <= case.step.keys(),
        "Invalid generic": any("gpu" in option + value for option, value in case.step.items()) and not case.has_gpus(),
    }
    return "error" in in_slurm and any(is_so for words, is_so in has_fault.items() if words in in_slalom)


@rule(Basis.DELIBERATE, "A request with two faults", r"job\.says")
def cpus_of_all_tasks_per_node(case: Case) -> bool:
    """Slurm may refuse without first saying that a node has too few CPUs."""
    has_range = "-" in case.job.get("nodes", "") and case.has("ntasks", "ntasks-per-node")
    is_too_wide = case.count("ntasks-per-node") * case.count("cpus-per-task", 1) > SOCKETS * CPUS_PER_SOCKET
    return (
        (has_range or is_too_wide)
        and "CPU count per node" in case.values[1]
        and case.values[1].endswith(case.values[0])
    )


@rule(Basis.DELIBERATE, "A count of 0 in `-B`", f"{JOB_OUTCOME}|{STEP_OUTCOME}")
def shape_of_nothing(case: Case) -> bool:
    shapes = [options.get("extra-node-info", "") for options in (case.job, case.step)]
    says = case.slalom.get("job.says", "") + case.slalom.get("step.says", "")
    return any("0" in shape.split(":") for shape in shapes) and "arg of -B" in says


@rule(Basis.DELIBERATE, "A task with fewer GPUs than its job would bind", r"step\.says")
def binding_falls_back_silently(case: Case) -> bool:
    falls_back = case.slurm_says("Not enough gres to bind|Can't find free slot")
    return falls_back and case.agrees_on("step", "task.CUDA_VISIBLE_DEVICES")


@rule(Basis.DELIBERATE, "`SLURM_CPU_BIND` without `task/affinity`", r"task\.SLURM_CPU_BIND\w*")
def binding_that_is_not_applied(case: Case) -> bool:
    """srun's manual says that these are set only with that plugin."""
    return case.values[1] == ABSENT and not case.is_on("task/affinity")


# Faults of Slurm's. Each contradicts its manual, or its own other answers.


@rule(Basis.FAULT, "--hint=multithread is passed on as --ntasks-per-core=65535", r"\w+\.SLURM_NTASKS_PER_CORE")
def unlimited_tasks_per_core(case: Case) -> bool:
    return case.values == ("65535", ABSENT)


@rule(Basis.FAULT, "--hint=multithread is passed on as --ntasks-per-core=65535", STEP_OUTCOME)
def refused_for_unlimited_tasks_per_core(case: Case) -> bool:
    return case.slurm_says(r"--ntasks-per-core \(65535\)")


@rule(Basis.FAULT, "a step that asks for no memory loses its distribution", r"step\.Dist|task\.SLURM_DISTRIBUTION")
def distribution_depends_on_memory(case: Case) -> bool:
    """With any --mem but 0, the same srun has the variable and the `Dist` that Slalom gives it."""
    options = case.job if case.command == "srun" else case.step
    lacks_memory = options.get("mem", options.get("mem-per-cpu", "0" if case.command == "srun" else "")) == "0"
    is_lost = case.slurm.get("task.SLURM_DISTRIBUTION", "pack") == "pack" and case.slurm["step.Dist"].startswith(
        "Block"
    )
    return lacks_memory and is_lost


@rule(Basis.FAULT, "NumTasks counts only the fewest nodes of a range", r"job\.NumTasks")
def tasks_of_fewest_nodes(case: Case) -> bool:
    fewest, is_range, _ = case.job.get("nodes", "").partition("-")
    return bool(is_range) and case.values[0] == str(int(fewest) * case.count("ntasks-per-node"))


@rule(Basis.FAULT, "--mincpus is not met", f"{JOB_CPUS}|{STEP_SIZE}")
def fewer_cpus_than_the_minimum(case: Case) -> bool:
    usable = re.findall(r"(?<!x)\d+", case.slurm.get("task.SLURM_JOB_CPUS_PER_NODE", ""))
    return min(cpus_by_node(case.slurm) + [int(count) for count in usable]) < case.count("mincpus")


@rule(Basis.FAULT, "a step keeps an --ntasks-per-node that it does not meet", r"task\.SLURM_NTASKS_PER_NODE")
def variable_of_an_unmet_limit(case: Case) -> bool:
    most = max(int(count) for count in re.findall(r"(?<!x)\d+", case.slurm["task.SLURM_STEP_TASKS_PER_NODE"]))
    return case.values[1] == ABSENT and most > int(case.values[0])


@rule(Basis.FAULT, "--ntasks-per-socket is not met", JOB_CPUS)
def too_many_tasks_on_a_socket(case: Case) -> bool:
    return 0 < case.count("ntasks-per-socket") * sum(sockets_by_node(case.slurm)) < int(case.slurm["job.NumTasks"])


@rule(
    Basis.FAULT,
    "a job or step has more nodes than its --gpus",
    f"{JOB_OUTCOME}|{STEP_OUTCOME}|{JOB_SIZE}|{STEP_LAYOUT}",
)
def job_has_nodes_without_a_gpu_to_ask_for(case: Case) -> bool:
    return 0 < case.count("gpus") < int(case.slurm.get("job.NumNodes", 0))


@rule(Basis.FAULT, "a job or step has more nodes than its --gpus", f"{STEP_OUTCOME}|{STEP_LAYOUT}")
def step_has_nodes_without_a_gpu(case: Case) -> bool:
    return "gpus" in case.step and ABSENT in case.slurm.get("task.CUDA_VISIBLE_DEVICES", "")


@rule(Basis.FAULT, "an overcommitted step hangs, or is charged no CPU", rf"step|{STEP_CPUS}")
def overcommitted_step(case: Case) -> bool:
    is_overcommitted = "overcommit" in case.job | case.step
    return is_overcommitted and (case.both("step") == ("waits", "runs") or case.slurm.get("step.CPUs") == "0")


@rule(Basis.FAULT, "a step is given more memory than its job has", r"step\.TRES")
def step_exceeds_memory(case: Case) -> bool:
    nodes = int(case.slurm["task.SLURM_STEP_NUM_NODES"])
    return tres(case.values[0])["mem"] > nodes * max(counts(case.slurm, "job.Mem"))


@rule(Basis.FAULT, "a step is charged more CPUs than its job has", r"step\.(CPUs|TRES)")
def step_is_overcharged(case: Case) -> bool:
    return int(case.slurm["step.CPUs"]) > int(case.slurm["job.NumCPUs"])


@rule(Basis.FAULT, "CR_CPU miscounts a job that limits its threads", f"{JOB_OUTCOME}|{STEP_OUTCOME}|{JOB_CPUS}")
def idle_threads_are_not_counted(case: Case) -> bool:
    """Such a job or its step waits for ever, is refused, or is not charged for the cores that it holds."""
    limits_threads = case.has_threads and case.has_any("hint", "threads-per-core", "ntasks-per-core", "extra-node-info")
    return case.is_on("CR_CPU") and limits_threads and case.slalom.get("step") == "runs"


@rule(Basis.FAULT, "CR_Pack_Nodes overrides the job's counts for each node", f"{STEP_OUTCOME}|{STEP_LAYOUT}")
def packed_against_the_job(case: Case) -> bool:
    return case.is_on("CR_Pack_Nodes") and bool({"ntasks-per-node", "gpus-per-task"} & (case.job | case.step).keys())


@rule(Basis.FAULT, "block,pack miscounts a step's nodes", f"{STEP_OUTCOME}|{STEP_LAYOUT}")
def packed_step(case: Case) -> bool:
    is_packed = (case.job | case.step).get("distribution") == "block,pack"
    nodes_in_slalom = int(case.slalom.get("task.SLURM_STEP_NUM_NODES", case.step.get("nodes", "9")[-1]))
    has_more_nodes = int(case.slurm.get("task.SLURM_STEP_NUM_NODES", 0)) > nodes_in_slalom
    return is_packed and (has_more_nodes or case.slurm_says("Task count specification invalid"))


@rule(Basis.FAULT, "--spread-job takes a wrong number of nodes or cores", f"{JOB_SIZE}|{STEP_OUTCOME}|{STEP_LAYOUT}")
def spread_job(case: Case) -> bool:
    """With no count of tasks it takes a node too many, or one for 1-2. It ignores --overcommit."""
    has_wrong_nodes = (
        case.has_any("ntasks-per-node", "nodelist") and not case.has("ntasks") and not case.agrees_on("job.NumNodes")
    )
    has_wrong_cores = case.has("overcommit") and not case.agrees_on("job.CPUs")
    return case.has("spread-job") and (has_wrong_nodes or has_wrong_cores)


@rule(Basis.FAULT, "--gpus-per-task does not count the tasks", f"{STEP_OUTCOME}|{STEP_LAYOUT}")
def tasks_are_not_counted_by_gpus(case: Case) -> bool:
    """A lone srun leaves GPUs without a task. A step that fills its CPUs has tasks without a GPU, and is refused."""
    if case.command == "srun":
        counts_by_gpus = case.has("gpus", "gpus-per-task") and not case.has("ntasks")
        return counts_by_gpus and int(case.slurm.get("step.Tasks", 0)) < int(case.slalom.get("step.Tasks", 0))
    fills_cpus = {"gpus-per-task", "cpus-per-task"} <= case.step.keys() and "ntasks" not in case.step | case.job
    return fills_cpus and case.both("step") == ("refused", "runs") and case.slurm_says("More processors")


@rule(Basis.FAULT, "--cpus-per-gpu is counted for GPUs that a node does not give", f"{JOB_CPUS}|{RANKS}|{STEP_GPUS}")
def cpus_for_uneven_gpus(case: Case) -> bool:
    has_uneven_gpus = len(set(case.slurm.get("job.GPUs", "").split())) > 1
    return case.has("cpus-per-gpu") and has_uneven_gpus and len(set(cpus_by_node(case.slurm))) == 1


@rule(Basis.FAULT, "a plane's size is checked before the tasks and nodes are counted", JOB_OUTCOME)
def plane_of_uncounted_tasks(case: Case) -> bool:
    has_uncounted_tasks = case.has("ntasks-per-node") and not case.has("ntasks")
    has_spare_nodes = 0 < case.count("ntasks") < case.count("nodes")
    return (has_uncounted_tasks or has_spare_nodes) and case.slurm_says("Too few processes")


@rule(Basis.FAULT, "a step is refused for the --gpus-per-socket that it ignores", STEP_OUTCOME)
def ignored_option_is_refused(case: Case) -> bool:
    return "gpus-per-socket" in case.step and case.slurm_says("Invalid (generic|GRES)")


@rule(Basis.FAULT, 'a step\'s --ntasks-per-gpu is an "Unspecified error"', STEP_OUTCOME)
def unspecified_error(case: Case) -> bool:
    return "ntasks-per-gpu" in case.step and case.slurm_says("Unspecified error")


@rule(Basis.FAULT, "a step has more tasks than CPUs, without --overcommit", STEP_OUTCOME)
def step_exceeds_cpus(case: Case) -> bool:
    is_overcommitted = "overcommit" in case.job | case.step
    return not is_overcommitted and int(case.slurm.get("step.Tasks", 0)) > sum(cpus_by_node(case.slurm))


@rule(Basis.FAULT, "a step heeds the --gpus-per-socket that it ignores", rf"task\.SLURM_GPUS_PER_SOCKET|{STEP_GPUS}")
def ignored_option_has_an_effect(case: Case) -> bool:
    return case.slurm_says("Ignoring --gpus-per-socket")


@rule(Basis.FAULT, "too few tasks for one GPU is an error, and sbatch submits the job without any", JOB_OUTCOME)
def error_that_does_not_refuse(case: Case) -> bool:
    return case.slurm_says("Failed to add generated GRES") and "Failed to add" in case.slalom.get("job.says", "")


@rule(Basis.FAULT, "--mem-per-gpu=0 is passed on beside the default memory", f"{STEP_OUTCOME}|job.MinMemoryCPU")
def no_memory_per_gpu(case: Case) -> bool:
    """Every srun in such a batch job is then refused."""
    shows_no_default = case.values[0] == ABSENT and "job.MinMemoryCPU" not in case.slurm
    return case.job.get("mem-per-gpu") == "0" and (case.slurm_says("mutually exclusive") or shows_no_default)


@rule(Basis.FAULT, "--ntasks-per-gpu undoes --overcommit", rf"job\.ReqTRES|{JOB_CPUS}")
def overcommit_is_ignored(case: Case) -> bool:
    """The manual gives an overcommitted job the CPUs of one task on each node."""
    has_more = sum(cpus_by_node(case.slurm)) > sum(cpus_by_node(case.slalom))
    return case.has("overcommit", "ntasks-per-gpu", "cpus-per-task") and has_more


@rule(Basis.FAULT, "a job runs on what does not meet its options", JOB_OUTCOME)
def runs_on_less(case: Case) -> bool:
    if case.both("job") != ("runs", "refused"):
        return False
    has_gap = case.has("contiguous") and "," in case.job.get("nodelist", "") and not case.has("nodes")
    return has_gap or unmet_counts(case.job, case.slurm) != []


@rule(Basis.FAULT, "a plane on a range of nodes leaves a node without a task", f"{JOB_OUTCOME}|{JOB_CPUS}")
def plane_on_a_range(case: Case) -> bool:
    """The job then has a node with no CPUs, or never starts."""
    is_so = case.job.get("distribution", "").startswith("plane") and "-" in case.job.get("nodes", "")
    has_empty_node = case.slurm.get("task.SLURM_JOB_CPUS_PER_NODE", "").endswith(",0")
    return is_so and (has_empty_node or case.is_placed_only_by_slalom())


@rule(Basis.FAULT, "a step is charged for GPUs that no task sees", STEP_GPUS)
def gpus_without_a_task(case: Case) -> bool:
    seen = counts(case.slurm, "task.SLURM_GPUS_ON_NODE")
    if len(seen) != 1 or not case.has("gpus") or not case.agrees_on("step.TRES"):
        return False
    return seen[0] * int(case.slurm["task.SLURM_STEP_NUM_NODES"]) < tres(case.slurm["step.TRES"])["gres/gpu"]
