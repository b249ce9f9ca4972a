"""Advice as Kubernetes patches to apply."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gpulake.base.groups import grouped
from gpulake.schemas.gpu.nvidia import DOMAIN, GPU, PRODUCT_LABEL, claim_request, product_label, slice_resource
from gpulake.schemas.gpu.nvidia.mig import IDLE, WHOLE, card_of
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import GpuNode, NodesByCluster, as_quantities
from gpulake.tasks.advise.node_layouts import describe_strategy, shown_strategies, strategy_to_use
from gpulake.tasks.report.manifests import Amounts, Patch, Sizes, as_stream, can_be_patched, describe_by_hand, patch_of
from gpulake.tasks.report.sizing import PROVISIONAL, describe_options, describe_replicas, describe_slowdown_on_slice


@dataclass(frozen=True)
class _Change:
    row: Recommendation
    requests: Amounts
    limits: Amounts
    node_selector: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.row.subject, self.row.evidence.role == "init", self.requests, self.limits, self.node_selector)


def patches(rows: Sequence[Recommendation], nodes: NodesByCluster) -> str:
    """As one stream of documents. What a patch cannot do is said in comments."""
    documents, remarks = plan_patches(rows, nodes)
    return as_stream(documents, remarks)


def replicas_patch(row: Recommendation) -> str:
    """In place of its sizes, for a workload that needs fewer replicas."""
    if can_be_patched(row, row.evidence.managed_by):
        return patch_of(row, [], [], row.replicas_needed).text
    return as_stream([], [describe_by_hand(row, row.evidence.managed_by, [], row.replicas_needed)])


def plan_patches(rows: Sequence[Recommendation], nodes: NodesByCluster) -> tuple[list[Patch], list[str]]:
    """One for each workload that changes, and the remarks that belong to none."""
    of_fleet = (row for row in rows if not row.benchmark)
    by_workload = grouped(of_fleet, lambda row: (row.cluster, row.namespace, row.workload, row.workload_kind))
    documents, remarks = [], []
    strategies: dict[str, None] = {}
    for (cluster, *_), own in by_workload.items():
        own_nodes = nodes.get(cluster, ())
        changes, notes = _plan(own, own_nodes)
        if not changes:
            remarks += notes
            continue
        for row in (change.row for change in changes if change.row.resource == "gpu"):
            strategies[describe_strategy(cluster, own_nodes, card_of(row.gpu_model))] = None
        sizes, manager = [change.sizes for change in changes], own[0].evidence.managed_by
        if can_be_patched(own[0], manager):
            documents.append(patch_of(own[0], sizes, notes))
        else:
            remarks += [describe_by_hand(own[0], manager, sizes), *notes]
    return documents, [*strategies, *remarks]


def _plan(rows: Sequence[Recommendation], nodes: Sequence[GpuNode]) -> tuple[list[_Change], list[str]]:
    """The changes to one workload, and what to say beside them."""
    changes, notes = [], []
    devices = {(card_of(row.gpu_model), _usual_name(row, _final_profile(row))) for row in rows if row.resource == "gpu"}
    for row in rows:
        if fewer := describe_replicas(row):
            notes.append(f"{fewer} Do that or change its sizes, not both: the sizes are for all of them.")
        if row.held_out_breached and not row.evidence.has_stopped:
            notes.append(f"No change to the {row.resource} of {row.title}: the advice fell short. {row.held_out}")
        if not row.is_to_apply:
            continue
        if row.mig_profile == IDLE:
            notes.append(_describe_idle(row))
        if not _differs(row):
            continue
        if not row.container:
            notes.append(f"No change to the {row.resource} of {row.title}: its metrics name no container.")
        elif row.resource != "gpu":
            changes.append(_Change(row, _amounts(row, row.request_value), _amounts(row, row.limit_value)))
        elif row.evidence.claim is not None:
            notes.append(_describe_claim(row))
        elif strategy_to_use(nodes, card_of(row.gpu_model)) == "mixed":
            changes.append(_ask_for_profile(row, nodes))
        elif len(devices) == 1:
            changes.append(_select_node(row))
        else:
            notes.append(
                f"No change to the GPU of {row.title}: its pod's containers need different profiles, and under the "
                "MIG strategy `single` a node has only one."
            )
    if any(change.row.is_provisional for change in changes):
        notes.insert(0, f"This advice is provisional. {PROVISIONAL}")
    for change in changes:
        setting = f"also set {change.row.setting}." if change.row.setting else None
        sentences = (setting, describe_slowdown_on_slice(change.row), describe_options(change.row))
        notes += [f"{change.row.title}: {sentence}" for sentence in sentences if sentence]
    return changes, notes


def _describe_claim(row: Recommendation) -> str:
    """A claim cannot be changed, and the lake does not show the rest of its template."""
    claim = f"the DRA claim {row.evidence.claim}" if row.evidence.claim else "a DRA claim"
    request = claim_request(None if row.mig_profile == WHOLE else row.mig_profile)
    advice = f"{row.title} holds its GPU through {claim}. Give it a ResourceClaimTemplate that asks for {request}."
    setting = f"Also set {row.setting}." if row.setting else None
    return " ".join(filter(None, [advice, setting, describe_slowdown_on_slice(row)]))


def _describe_idle(row: Recommendation) -> str:
    if row.is_provisional:
        return f"{row.title} leaves its GPU idle so far. That is provisional, so look again after a whole day."
    return f"{row.title} leaves its GPU idle. Stop it, or remove the GPU."


def _differs(row: Recommendation) -> bool:
    """Whether the advice is other than what the container has."""
    if row.resource == "gpu":
        return _usual_name(row, _final_profile(row)) != _usual_name(row, row.current_profile)
    sides = ((row.request_value, row.current_request), (row.limit_value, row.current_limit))
    return any(advised is not None and _amounts(row, advised) != _amounts(row, now) for advised, now in sides)


def _amounts(row: Recommendation, value: float | None) -> Amounts:
    return {} if value is None else {**as_quantities({row.resource: value})}


def _usual_name(row: Recommendation, name: str | None) -> str | None:
    """Drivers differ in how they round a name's gigabytes, and DCGM may add `+me`."""
    card = card_of(row.gpu_model)
    profile = card.profile(name) if card and name != WHOLE else None
    return profile.name if profile else name


def _final_profile(row: Recommendation) -> str | None:
    return (
        _usual_name(row, row.current_profile)
        if row.mig_profile in (None, IDLE) or not row.is_to_apply
        else row.mig_profile
    )


def _ask_for_profile(row: Recommendation, nodes: Sequence[GpuNode]) -> _Change:
    """Under `mixed`, each profile is a resource of its own."""
    amounts = dict.fromkeys(_resources_held(row, nodes)) | {_resource(row.mig_profile): "1"}
    return _Change(row, amounts, amounts)


def _resources_held(row: Recommendation, nodes: Sequence[GpuNode]) -> Iterator[str]:
    """Every name under which it may have asked for its present device."""
    yield _resource(row.current_profile)
    yield _resource(_usual_name(row, row.current_profile))
    if "single" in shown_strategies(nodes, card_of(row.gpu_model)):
        yield GPU


def _resource(profile: str | None) -> str:
    return GPU if profile in (None, WHOLE) else f"{DOMAIN}{slice_resource(str(profile))}"


def _select_node(row: Recommendation) -> _Change:
    """Under `single`, the node decides what counts as a GPU, and says so in a label."""
    model = row.gpu_model or ""
    product = product_label(model) if row.mig_profile == WHOLE else product_label(model, str(row.mig_profile))
    return _Change(row, {GPU: "1"}, {GPU: "1"}, {PRODUCT_LABEL: product})
