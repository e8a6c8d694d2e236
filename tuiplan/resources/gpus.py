"""The GPUs that a process may use, as NVIDIA's, AMD's and Intel's variables name them."""

import glob
import os
from collections.abc import Collection, Mapping, Sequence

CUDA, ROCR, HIP = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
ORDINAL, LEVEL_ZERO = "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"
GPU_VARIABLES = (ROCR, CUDA, HIP, LEVEL_ZERO, ORDINAL)  # the first that is set decides

_AMD_DRIVER = "/dev/kfd"
_INTEL_CARDS = "/sys/bus/pci/drivers/[ix][9e]*/0*"  # of the drivers i915 and xe
_BUILT_IN = "0000:00:02.0"  # where Intel's processors have their own graphics
# To HIP and Level Zero an empty list means all, so they are given a device that there is not.
_NONE = {CUDA: "", ROCR: "", HIP: "-1", LEVEL_ZERO: "999"}


def _names(text: str) -> list[str]:
    return [each for each in text.replace(",", " ").split() if each not in ("-1", "NoDevFiles")]


def listed(environment: Mapping[str, str]) -> list[str] | None:
    """None if no variable says."""
    if {ROCR, HIP} <= environment.keys() and environment[HIP]:  # HIP counts within ROCr's list
        outer = _names(environment[ROCR])
        if inner := [each for at, each in enumerate(outer) if str(at) in _names(environment[HIP])]:
            return inner
    found = [
        [] if value == _NONE.get(name) else _names(value)
        for name in (*GPU_VARIABLES, "SGE_HGR_gpu")
        if (value := environment.get(name)) or (value == "" and name in (CUDA, ROCR))
    ]
    return next(filter(None, found), []) if found else None


def visible_gpus(environment: Mapping[str, str], count: int) -> list[str]:
    """The names of the GPUs that this node's runner was given."""
    devices = listed(environment) or []
    return devices[:count] if len(devices) >= count else [str(index) for index in range(count)]


def installed() -> int:
    """How many this host's drivers show, of the vendor that has most."""
    amd = 0
    for path in glob.glob("/sys/class/kfd/kfd/topology/nodes/*/gpu_id"):  # noqa: PTH207
        with open(path) as file:  # noqa: PTH123
            amd += file.read().strip() != "0"  # which a processor has
    nvidia = len(glob.glob("/dev/nvidia[0-9]*"))  # noqa: PTH207
    return max(nvidia, amd, sum(not card.endswith(_BUILT_IN) for card in _intel_cards()))


def _intel_cards() -> list[str]:
    return glob.glob(_INTEL_CARDS)  # noqa: PTH207


class Masks:
    """Which variables show a process some of a host's GPUs, given those that its job has set."""

    def __init__(self, of_the_job: Collection[str]) -> None:
        named = {name for name in GPU_VARIABLES if name in of_the_job}
        is_amd = os.path.exists(_AMD_DRIVER) or (  # noqa: PTH110
            bool(named & {ROCR, HIP}) and CUDA not in named
        )
        if is_amd and HIP not in named:
            named.add(ROCR)
        if _intel_cards():
            named.add(LEVEL_ZERO)
        named.add(CUDA)
        # AMD's libraries count these within ROCr's list.
        self.counted = sorted(named & {CUDA, HIP, ORDINAL} if is_amd and ROCR in named else ())
        self.named = sorted(named.difference(self.counted))
        self._none = {name: _NONE[name] for name in named & _NONE.keys()}

    def showing(self, devices: Sequence[str]) -> dict[str, str]:
        if not devices:
            return self._none
        counted = dict.fromkeys(self.counted, ",".join(map(str, range(len(devices)))))
        return counted | dict.fromkeys(self.named, ",".join(devices))


def gpu_environment(environment: Mapping[str, str], devices: list[str]) -> dict[str, str | None]:
    """What shows a process only these GPUs. None unsets a variable."""
    return {**dict.fromkeys(GPU_VARIABLES), **Masks(environment).showing(devices)}
