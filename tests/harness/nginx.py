"""A real nginx on loopback, with the configuration in deploy/."""

import asyncio
import os
import shutil
import socket
from urllib.parse import urlsplit

import pytest

from .docs import page

FRAME = """
daemon off;
pid nginx.pid;
error_log error.log;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    include site.conf;
}
"""


def _site(address, upstreams, mounted):
    site = page("deploy/nginx.conf")
    changes = {"node1:8000": urlsplit(upstreams[0]).netloc}
    changes["node2:8000"] = urlsplit(upstreams[-1]).netloc
    if mounted:  # As docs/deployment.md says.
        changes["http://sessionwire/;"] = "http://sessionwire;"
    for old, new in {"listen 80;": f"listen {address};", **changes}.items():
        assert old in site
        site = site.replace(old, new)
    return site


@pytest.fixture
async def nginx(tmp_path):
    """Starts nginx before one or two nodes. Returns its prefix's URL."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert program, "These tests need nginx. `make nginx` installs it."
    processes = []

    async def start(*upstreams, mounted=False, directives=None, site=None):
        """With `directives`, the location has only those and a `proxy_pass`.

        A `site` takes the place of the whole file.
        """
        # nginx inherits the listening socket, so there is no race for a port and no wait.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            address = f"127.0.0.1:{listener.getsockname()[1]}"
            listener.setblocking(False)
            folder = tmp_path / f"nginx{len(processes)}"
            folder.mkdir()
            if site is None:
                site = _site(address, upstreams, mounted)
            site = site.replace("listen 80;", f"listen {address};")
            if directives is not None:
                location = f"location /sync/ {{ proxy_pass {upstreams[0]}/; {directives} }}"
                site = f"server {{ listen {address}; {location} }}"
            (folder / "site.conf").write_text(site)
            (folder / "nginx.conf").write_text(FRAME)
            process = await asyncio.create_subprocess_exec(
                *[program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"],
                env={"NGINX": f"{listener.fileno()};"},
                pass_fds=[listener.fileno()],
            )
        processes.append(process)
        return f"http://{address}/sync"

    yield start
    for process in processes:
        process.terminate()  # The master takes its worker with it.
        await process.wait()
