"""What needs the command line in a process of its own: a terminal, signals and pipes."""

import signal
import subprocess


def test_configure_asks_for_what_is_missing_and_hides_a_secret(start, terminal, gateway, new_key):
    key = new_key()
    process = start("configure", "demo_vault", key=key, **terminal.streams)
    terminal.wait_for("account:")
    terminal.type("ana")
    terminal.wait_for("token:")
    terminal.wait_for_echo_to_stop()
    terminal.type("open sesame")
    assert process.wait() == 0
    assert "ana" in terminal.screen()
    assert "sesame" not in terminal.screen()
    with gateway.client(key) as crib:
        assert crib.tools.call("vault_account").data == "ana"


def test_progress_is_live_and_ctrl_c_cancels_the_tool(start, terminal, held):
    process = start("call", "demo.hold", f"label={held.label}", **terminal.streams)
    terminal.wait_for("1/2 holding")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert "Traceback" not in terminal.screen()
    held.wait_for("started", "cancelled")


def test_a_table_wraps_to_the_terminal_and_loses_nothing(start, terminal):
    rows = f'value=[{{"text": "[red]{"z" * 100}"}}]'
    assert start("call", "demo.mirror", rows, **terminal.streams).wait() == 0
    terminal.wait_for("(1 row)")
    assert "[red]" in terminal.screen()
    assert terminal.screen().count("z") == 100
    assert "z" * 61 not in terminal.screen()


def test_a_closed_pipe_ends_the_command_quietly_and_stops_the_tool(start, held):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = start("call", "demo.endless", f"label={held.label}", **pipes)
    assert int(process.stdout.readline()) == 0
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)
    held.wait_for("stopped")
