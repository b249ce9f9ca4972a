"""The top of the page, from its items and savings."""

from gpulake.base.text import GIB
from gpulake.tasks.advise.freeing import worth
from gpulake.tasks.report.html.elements import Item, Saving
from gpulake.tasks.report.html.summary import attention_card, savings_card


def saving(name, per_month=None, is_synthetic=False, **freed):
    ((resource, amount),) = freed.items()
    return Saving(name, "", "", worth(resource, amount, per_month), per_month, freed, is_synthetic)


def test_without_prices_a_gpu_comes_before_any_number_of_bytes_that_is_worth_less():
    card = savings_card([saving("bytes", memory=100 * GIB), saving("gpu", gpu=1), saving("cores", cpu=20)], True)
    assert [line.text for line in card.lines] == ["gpu", "cores", "bytes"]
    assert card.headline == "1 GPU, 20 cores, 100 GiB"


def test_the_total_has_neither_made_up_data_nor_what_has_no_price():
    savings = [saving("a", 100, gpu=1), saving("b", 20.5, cpu=1), saving("c", gpu=2), saving("d", 9000, True, gpu=9)]
    card = savings_card(savings, True)
    assert (card.headline, [line.text for line in card.lines]) == ("120.50 a month", ["c", "a", "b", "d"])
    assert "1 more" in card.note and "Synthetic" in card.note


def test_one_of_each_grave_kind_leads_and_a_long_list_says_how_many_more_there_are():
    items = (
        [Item("grow", "size", "")]
        + [Item("sick", f"gpu {n}", f"at-{n}") for n in range(40)]
        + [Item("stalled", "job", "")]
    )
    card = attention_card(items, [])
    assert [line.text for line in card.lines] == [
        "gpu 0",
        "job",
        "gpu 1",
        "gpu 2",
        "gpu 3",
        "gpu 4",
        "And 35 more.",
        "size",
    ]
    assert (card.headline, card.note) == ("42 things", "40 GPU faults, 1 stalled job, 1 size to raise.")
    assert card.lines[-2].anchor == "at-5"
