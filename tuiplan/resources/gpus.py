"""The GPUs that a process may use, as NVIDIA's, AMD's and Intel's variables name them."""

import glob
import re
from collections.abc import Collection, Mapping, Sequence

CUDA, ROCR, HIP = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
ORDINAL, LEVEL_ZERO = "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"
GPU_VARIABLES = (ROCR, CUDA, HIP, LEVEL_ZERO, ORDINAL)  # the first that is set decides

_HIERARCHY = "ZE_FLAT_DEVICE_HIERARCHY"  # Level Zero numbers cards if it is COMPOSITE, else tiles
_DEFAULT_HIERARCHY = "FLAT"
_GRANTED_BY_GRID_ENGINE = re.compile(r"SGE_HGR_(n?gpus?|gpu_card|cuda)", re.IGNORECASE)

_NVIDIA_DEVICES = "/dev/nvidia[0-9]*"
_AMD_DEVICES = "/sys/class/kfd/kfd/topology/nodes/*/gpu_id"
_INTEL_CARDS = "/sys/bus/pci/drivers/[ix][9e]*/0*"  # of the drivers i915 and xe
_BUILT_IN = "0000:00:02.0"  # where Intel's processors have their own graphics
# To HIP and Level Zero an empty list means all, so they are given a device that there is not.
_NONE = {CUDA: "", ROCR: "", HIP: "-1", LEVEL_ZERO: "999"}


def _names(text: str) -> list[str]:
    return [name for name in text.replace(",", " ").split() if name not in ("-1", "NoDevFiles")]


def listed(environment: Mapping[str, str]) -> list[str] | None:
    """Return the GPUs that the variables name, or None if no variable says."""
    if {ROCR, HIP} <= environment.keys() and environment[HIP]:  # HIP counts within ROCr's list
        outer = _names(environment[ROCR])
        if inner := [gpu for at, gpu in enumerate(outer) if str(at) in _names(environment[HIP])]:
            return inner
    lists = [
        [] if value == _NONE.get(name) else _names(value)
        for name in GPU_VARIABLES
        if (value := environment.get(name)) or (value == "" and name in (CUDA, ROCR))
    ]
    if granted := _granted_by_grid_engine(environment):
        lists.append(granted)
    return next(filter(None, lists), []) if lists else None


def _granted_by_grid_engine(environment: Mapping[str, str]) -> list[str]:
    """Return the devices of a resource map, as the vendors' libraries name them.

    The site chooses the map's names: `0`, `gpu0` and a UUID are all in use. For a plain consumable
    the variable holds an amount such as `2.000000`, which names no device.
    """
    for variable in sorted(filter(_GRANTED_BY_GRID_ENGINE.fullmatch, environment)):
        matches = [
            re.fullmatch(r"((?:GPU|MIG)-[0-9a-f]{8}\S*)|[^\d.]*(\d+)", name)
            for name in _names(environment[variable])
        ]
        devices = [match[1] or str(int(match[2])) for match in matches if match]
        if devices and len(devices) == len(matches):
            return devices
    return []


def visible_gpus(environment: Mapping[str, str], count: int) -> list[str]:
    """Return the names of the GPUs that this node's runner was given.

    An Intel card whose tiles are numbered one by one is named by all of them, as in `2,3`.
    """
    named = listed(environment) or []
    is_named = len(named) >= count
    devices = named[:count] if is_named else [str(index) for index in range(count)]
    tiles = _tiles_of_a_card()
    if tiles == 1 or environment.get(_HIERARCHY) == "COMPOSITE":
        return devices
    # Slurm numbers device files, of which a card has one. Anybody else's list is of tiles.
    of_slurm = environment.get("SLURM_STEP_GPUS") or environment.get("SLURM_JOB_GPUS", "")
    if is_named and len(named) != len(_names(of_slurm)):
        if len(named) < count * tiles:
            return devices
        return [",".join(named[at * tiles : (at + 1) * tiles]) for at in range(count)]
    if not all(card.isdigit() and int(card) < len(_intel_cards()) for card in devices):
        return devices  # the site counts each tile as a GPU
    return [",".join(str(int(card) * tiles + at) for at in range(tiles)) for card in devices]


def installed() -> int:
    """Return how many GPUs this host's drivers show, of the vendor that has most."""
    return max(len(glob.glob(_NVIDIA_DEVICES)), _count_amd(), len(_intel_cards()))


def _count_amd() -> int:
    count = 0
    for path in glob.glob(_AMD_DEVICES):
        try:
            with open(path) as file:
                count += file.read().strip() != "0"  # which a processor has
        except OSError:  # a control group hides this GPU
            continue
    return count


def _intel_cards() -> list[str]:
    return [card for card in glob.glob(_INTEL_CARDS) if not card.endswith(_BUILT_IN)]


def _tiles_of_a_card() -> int:
    """Return how many tiles each of this host's Intel cards has, or 1 if it has none."""
    counts = [  # as the driver xe shows them, or else as i915 does
        len(glob.glob(f"{card}/tile[0-9]*") or glob.glob(f"{card}/drm/card*/gt/gt[0-9]*"))
        for card in _intel_cards()
    ]
    return max(1, min(counts, default=1))


def _are_amd(named: set[str]) -> bool:
    """Tell whether a job that has set these variables has AMD's GPUs.

    AMD's driver proves nothing, as it is also loaded for a processor's own graphics.
    """
    names_amd, names_cuda = bool(named & {ROCR, HIP}), CUDA in named
    if names_amd and not names_cuda:
        return True
    nvidia = len(glob.glob(_NVIDIA_DEVICES))
    if nvidia and names_cuda and not names_amd:
        return False
    return _count_amd() > nvidia


class Masks:
    """Which variables show a process some of a host's GPUs, given those that its job has set."""

    def __init__(self, of_the_job: Collection[str]) -> None:
        named = {name for name in GPU_VARIABLES if name in of_the_job}
        is_amd = _are_amd(named)
        if is_amd and HIP not in named:
            named.add(ROCR)
        if glob.glob(_INTEL_CARDS):
            named.add(LEVEL_ZERO)
        named.add(CUDA)
        # AMD's libraries count these within ROCr's list.
        self.counted = sorted(named & {CUDA, HIP, ORDINAL}) if is_amd and ROCR in named else []
        self.named = sorted(named.difference(self.counted))
        self._none = {name: _NONE[name] for name in named & _NONE.keys()}
        # Under another hierarchy than the job's, the same numbers would be a neighbour's devices.
        self._numbering = {}
        if _tiles_of_a_card() > 1:
            values = of_the_job if isinstance(of_the_job, Mapping) else {}
            self._numbering[_HIERARCHY] = values.get(_HIERARCHY, _DEFAULT_HIERARCHY)

    def showing(self, devices: Sequence[str]) -> dict[str, str]:
        """Return the variables that show a process these devices, and no others."""
        if not devices:
            return self._none
        counted = dict.fromkeys(self.counted, ",".join(map(str, range(len(devices)))))
        return counted | dict.fromkeys(self.named, ",".join(devices)) | self._numbering
