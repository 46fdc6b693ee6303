import pytest


@pytest.mark.live
@pytest.mark.harness("deepseek")
def test_a_real_model_writes_a_file(agent):
    run = agent.run("Write the word done to result.txt, and nothing else.", max_turns=6)

    assert run.read("result.txt").strip() == "done"
    assert run.gaps == []
