import asyncio
import subprocess

from tests.support import need

WORDS = {
    "spam": "cheap pills casino winner claim prize now bonus offer free",
    "ham": "minutes agenda meeting lunch report draft thursday review notes budget",
}


def mail(kind, number=0, more=""):
    head = f"From: a{number}@example.com\nSubject: note {number}\n{more}"
    return f"{head}\n{WORDS[kind]}\n{number}\n".encode()


async def run(command, message=b""):
    return await asyncio.to_thread(
        subprocess.run, list(map(str, command)), input=message, capture_output=True, timeout=120
    )


async def spamc(port, message, *options):
    """Run the real client, which with `-x` does not hide errors."""
    where = ["-d", "127.0.0.1", "-p", port] if isinstance(port, int) else ["-U", port]
    return await run([need("spamc", "apt install spamc"), "-x", *where, *options], message)


async def exchange(port, request, finish=True):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(request)
    if finish:
        writer.write_eof()
    response = await reader.read()
    writer.close()
    return response


async def teach(port, *options):
    for number in range(1, 5):
        for kind in WORDS:
            done = await spamc(port, mail(kind, number), "-L", kind, *options)
            assert done.stdout == b"Message successfully un/learned\n"
