"""Loading and parameterization of a ComfyUI workflow, whose input and result nodes are identified by title."""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from judgekit.providers.errors import get_nested, parse_json
from judgekit.records.errors import ErrorCollector, make_input_error
from judgekit.records.filesystem import read_text
from judgekit.records.formatting import join_names
from judgekit.records.judging import GeneratorConfig

_INPUT_NAMES_BY_ROLE = {"image": ("image",), "mask": ("image",), "prompt": ("text", "prompt", "value")}
_NODE_LABEL_BY_ROLE = {
    "image": "Load Image node",
    "mask": "Load Image (as Mask) node",
    "prompt": "positive prompt's text node",
}
_SEED_INPUT_NAMES = ("seed", "noise_seed")
_MAX_SEED = 2**31 - 1  # many API nodes declare their seed as a signed 32-bit integer
_CROP_NODE_TYPE = "FluxKontextImageScale"


@dataclass(frozen=True)
class ComfyUIWorkflow:
    """A validated workflow graph in ComfyUI's API format."""

    graph: dict[str, Any]
    inputs_by_role: dict[str, list[tuple[str, str]]]  # (node id, input name) pairs for image, mask and prompt
    result_node_id: str | None  # None if no save node is recognized, as with a custom node

    @property
    def has_crop_node(self) -> bool:
        """Return whether the graph has a node that crops its input to a fixed aspect ratio."""
        return any(node["class_type"] == _CROP_NODE_TYPE for node in self.graph.values())

    def build_graph(self, values_by_role: dict[str, str], seed: int, tag: str) -> dict[str, Any]:
        """Return a copy of the graph with the inputs and seeds set.

        `tag` is appended to the result's filename, so that ComfyUI saves a new file instead of using its cache.
        """
        graph = copy.deepcopy(self.graph)
        for role, value in values_by_role.items():
            for node_id, name in self.inputs_by_role[role]:
                graph[node_id]["inputs"][name] = value
        for node in graph.values():
            for name in node["inputs"].keys() & _SEED_INPUT_NAMES:
                _set_seed(graph, node["inputs"], name, seed % (_MAX_SEED + 1))
        if isinstance(get_nested(graph, self.result_node_id or "", "inputs", "filename_prefix"), str):
            graph[str(self.result_node_id)]["inputs"]["filename_prefix"] += f"_{tag}"
        return graph


def _set_seed(graph: dict[str, Any], inputs: dict[str, Any], name: str, seed: int) -> None:
    """Set the input `name` to `seed`, unless it is linked to a node that has its own seed input."""
    source = _get_link_source(inputs[name], graph)
    if isinstance(inputs[name], int) or (source and not graph[source]["inputs"].keys() & _SEED_INPUT_NAMES):
        inputs[name] = seed


def read_workflow(settings: GeneratorConfig) -> ComfyUIWorkflow:
    """Read and validate the file `settings.workflow`. Raises InputError if it is missing or invalid."""
    if not settings.workflow:
        raise make_input_error(
            "is needed for ComfyUI: the path of a workflow saved with Export (API)", key="generator.workflow"
        )
    path = Path(settings.workflow)
    graph = parse_json(read_text(path))
    if isinstance(get_nested(graph, "nodes"), list):
        raise make_input_error("is in ComfyUI's editor format; open it in ComfyUI and save it with Export (API)", path)
    if not isinstance(graph, dict) or not all(map(_is_node, graph.values())):
        raise make_input_error("is not a ComfyUI workflow; save one with Export (API)", path)
    errors = ErrorCollector()
    inputs_by_role = {role: _find_role_inputs(graph, role, path, errors) for role in _INPUT_NAMES_BY_ROLE}
    errors.raise_if_any()
    return ComfyUIWorkflow(graph, inputs_by_role, _find_result_node(graph, inputs_by_role, path))


def _find_result_node(
    graph: dict[str, Any], inputs_by_role: dict[str, list[tuple[str, str]]], path: Path
) -> str | None:
    """Return the id of the node titled "judgekit result", or else of the only save node that can output the edit.

    A workflow may also save its input and intermediate images.
    """
    if titled_ids := _find_nodes_by_title(graph, "judgekit result"):
        if len(titled_ids) > 1:
            raise make_input_error(
                "has several nodes titled 'judgekit result'; keep that title on one Save Image node", path
            )
        return titled_ids[0]
    source_by_save_node = {
        node_id: source
        for node_id, node in graph.items()
        if "save" in node["class_type"].lower() and (source := _get_link_source(node["inputs"].get("images"), graph))
    }
    prompt_node_ids, image_node_ids = ({node for node, _ in inputs_by_role[role]} for role in ("prompt", "image"))
    prompt_dependents = {
        node_id: source
        for node_id, source in source_by_save_node.items()
        if prompt_node_ids & _collect_dependencies(source, graph)
    }
    image_dependents = {
        node_id: source
        for node_id, source in source_by_save_node.items()
        if image_node_ids & (_collect_dependencies(source, graph) - {source})
    }
    candidates = prompt_dependents or image_dependents or source_by_save_node
    if len(set(candidates.values())) > 1:
        raise make_input_error(
            f"saves several pictures that could be the result (nodes {join_names(candidates)}); "
            "give the title 'judgekit result' to the Save Image node whose picture should be judged",
            path,
        )
    return next(iter(candidates), None)


def _collect_dependencies(node_id: str, graph: dict[str, Any]) -> set[str]:
    """Return `node_id` and the ids of all nodes that it depends on."""
    visited, stack = {node_id}, [node_id]
    while stack:
        sources = (_get_link_source(value, graph) for value in graph[stack.pop()]["inputs"].values())
        stack += (unvisited := {source for source in sources if source} - visited)
        visited |= unvisited
    return visited


def _get_link_source(value: Any, node_ids: Collection[str]) -> str | None:
    """Return the id of the node that the input `value` links to, or None if `value` is a literal."""
    is_link = isinstance(value, list) and len(value) == 2 and str(value[0]) in node_ids
    return str(value[0]) if is_link else None


def _find_nodes_by_title(graph: dict[str, Any], title: str) -> list[str]:
    return [
        node_id for node_id, node in graph.items() if str(get_nested(node, "_meta", "title")).strip().lower() == title
    ]


def _is_node(node: Any) -> bool:
    return isinstance(get_nested(node, "class_type"), str) and isinstance(get_nested(node, "inputs"), dict)


def _find_role_inputs(graph: dict[str, Any], role: str, path: Path, errors: ErrorCollector) -> list[tuple[str, str]]:
    """Return the (node id, input name) pairs that receive `role`, and add any validation errors to `errors`."""
    title, inputs = f"judgekit {role}", []
    titled_ids = _find_nodes_by_title(graph, title)
    if not titled_ids and role != "mask":
        errors.add(f"has no node titled '{title}'; give that title to the {_NODE_LABEL_BY_ROLE[role]}", path)
    for node_id in titled_ids:
        if names := [
            name for name in _INPUT_NAMES_BY_ROLE[role] if isinstance(graph[node_id]["inputs"].get(name), str)
        ]:
            inputs.append((node_id, names[0]))
        else:
            errors.add(
                f"'{title}' cannot take the {role}; give that title to the {_NODE_LABEL_BY_ROLE[role]}",
                path,
                f"node {node_id}",
            )
    return inputs
