"""A smoke test of the converter in Firefox. Playwright drives only its own build, so this uses Marionette."""

import socket

import pytest
from marionette_driver import By, Keys, Wait
from marionette_driver.marionette import Marionette

from tests.support import needs

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]


@pytest.fixture
def firefox(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {"port": port, "headless": True, "workspace": str(tmp_path), "gecko_log": str(tmp_path / "log")}
    driver = Marionette(bin=needs("firefox-esr"), prefs={"network.dns.disabled": True}, **options)
    driver.start_session()
    yield driver
    driver.cleanup()


def test_paste_and_quick_edits_from_a_file(firefox, site):
    def text_of(selector):
        return [element.text for element in firefox.find_elements(By.CSS_SELECTOR, selector)]

    def paste(id, text):
        field = firefox.find_element(By.ID, id)
        firefox.execute_script("arguments[0].value = arguments[1]", [field, text])
        for letter in "axv":
            field.send_keys(Keys.CONTROL, letter)

    firefox.navigate(f"{site.as_uri()}/converter.html?format=e4m3fn")
    paste("code", "0 1111 110")
    assert text_of("#exact-value") == ["448"]

    value = firefox.find_element(By.ID, "value")
    value.clear()
    value.send_keys("1." + "0" * 220 + "e2")
    assert text_of("#exact-value") == ["96"]
    Wait(firefox, timeout=20).until(lambda _: firefox.get_url().endswith("0e2&format=e4m3fn"))

    firefox.find_element(By.ID, "show-block").click()
    paste("values", "tensor([3.0,\n  -1.25], dtype=torch.bfloat16)")
    assert text_of("#blocks tbody strong") == ["3", "-1.25"]
    firefox.go_back()
    Wait(firefox, timeout=20).until(lambda _: text_of("#exact-value") == ["96"])
