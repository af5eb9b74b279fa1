from pipeline.steps.graph import GRAPH


def test_a_step_names_only_steps_above_it():
    for position, node in enumerate(GRAPH):
        assert {*node.needs, *node.after} <= {each.step.name for each in GRAPH[:position]}
