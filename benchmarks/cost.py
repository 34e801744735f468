"""Estimate the cost of 200 variants and two controls from token rules and list prices. Sends no request."""

from dataclasses import replace

from judgekit.providers.prices import compute_cost, estimate_cached_tokens, estimate_calls_cost, estimate_usage
from judgekit.records.judging import Seat

VARIANT_COUNT, CONTROL_COUNT, CANVAS_SIZE_PX = 200, 2, 1024
JUDGE_CONFIGS = [Seat("", "openai/gpt-6.1-terra"), Seat("", "anthropic/claude-sonnet-5-6")]
COLUMNS = ("Plain", "Cache", "Cache and batch", "Batch, no cache hit")


def estimate_costs(judge_config):
    """Return the cost in US dollars for each of `COLUMNS`."""
    call_count, usage = VARIANT_COUNT + CONTROL_COUNT, estimate_usage(judge_config, CANVAS_SIZE_PX)
    cache_miss_usage = replace(usage, cache_write_tokens=estimate_cached_tokens(judge_config, CANVAS_SIZE_PX))
    return [
        call_count * compute_cost(judge_config, usage),
        estimate_calls_cost(judge_config, call_count, CANVAS_SIZE_PX),
        estimate_calls_cost(judge_config, call_count, CANVAS_SIZE_PX, use_batch=True),
        call_count * compute_cost(judge_config, cache_miss_usage, use_batch=True),
    ]


def main():
    """Print the costs as a Markdown table, followed by each judge's token counts."""
    rows = {judge_config.model: estimate_costs(judge_config) for judge_config in JUDGE_CONFIGS}
    rows["Both"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    print("| Judge |", " | ".join(COLUMNS), "|\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for name, (baseline_cost, *optimized_costs) in rows.items():
        print(
            f"| {name} | ${baseline_cost:.2f} |",
            " | ".join(f"${cost:.2f} ({cost / baseline_cost:.0%})" for cost in optimized_costs),
            "|",
        )
    for judge_config in JUDGE_CONFIGS:
        usage, cached_tokens = (
            estimate_usage(judge_config, CANVAS_SIZE_PX),
            estimate_cached_tokens(judge_config, CANVAS_SIZE_PX),
        )
        print(
            f"{judge_config.model}: {usage.input_tokens} tokens in, {cached_tokens} cached, {usage.output_tokens} out"
        )


if __name__ == "__main__":
    main()
