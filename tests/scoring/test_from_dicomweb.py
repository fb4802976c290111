"""`screening read` from a small DICOMweb server of our own, which has the faults that Orthanc lacks."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from pydicom.dataset import Dataset

from common import api
from common.errors import InputError
from common.io import dicomweb
from tests.samples import dicom_image, retina


class Handler(BaseHTTPRequestHandler):
    """Gives two matches a page, whatever it is asked for."""

    def do_GET(self):
        server, parts = self.server, urlsplit(self.path)
        steps, query = parts.path.split("/")[2:], dict(parse_qsl(parts.query))
        server.asked.append((steps, self.headers["Authorization"]))
        if fault := server.faults.get(steps[-1]):
            return server.over.wait() if fault == "silent" else self.answer(*fault)
        if len(steps) == 6:
            server.images[steps[-1]].save_as(file := io.BytesIO(), enforce_file_format=True)
            body = b"--cut\r\nContent-Type: application/dicom\r\n\r\n" + file.getvalue() + b"\r\n--cut--"
            return self.answer(200, 'multipart/related; type="application/dicom"; boundary=cut', body)
        images = [own for own in server.images.values() if steps[1:2] in ([], [own.StudyInstanceUID])]
        rows = {own.SOPInstanceUID if steps[1:] else own.StudyInstanceUID: Dataset(own[:0x00280000]) for own in images}
        start = int(query["offset"]) * server.pages
        page = [own.to_json_dict() for own in list(rows.values())[start : start + 2]]
        self.answer(200 if page else 204, "application/dicom+json", json.dumps(page).encode() if page else b"")

    def do_POST(self):
        self.answer(409, "text/plain", b"")

    def answer(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as own:
        own.images, own.faults, own.asked, own.pages, own.over = {}, {}, [], True, threading.Event()
        for patient, number in [(1, 1), (1, 2), (1, 3), (2, 1), (3, 1)]:
            uids = {"StudyInstanceUID": f"1.2.{patient}", "SOPInstanceUID": f"1.2.{patient}.{number}"}
            own.images[uids["SOPInstanceUID"]] = dicom_image(retina(), "OP", "RGB", 8, PatientID=f"p{patient}", **uids)
        own.address = f"http://me:secret@127.0.0.1:{own.server_port}/web/studies?PatientName=Doe*"
        threading.Thread(target=own.serve_forever, args=[0.01]).start()
        yield own
        own.over.set()
        own.shutdown()


def test_every_page_is_read_and_a_study_that_stalls_is_an_error_until_it_is_fetched(server, tmp_path, screening):
    server.faults["1.2.1.3"] = "silent"
    worklist = api.read("eye", server.address, tmp_path, timeout_s=2)
    found = {exam["patient_id"]: (exam["status"], exam["decision"]) for exam in worklist.exams}
    assert found == {"p1": ("error", "ungradable"), "p2": ("ok", "routine"), "p3": ("ok", "routine")}
    assert "no answer in 2 seconds" in worklist.failed[0]["message"] and server.asked[0][1].startswith("Basic ")
    server.faults.clear(), server.asked.clear()
    status, printed = screening("read", "eye", server.address, "--store", "-o", tmp_path)
    assert [steps[-1] for steps, _ in server.asked if len(steps) == 6] == ["1.2.1.3"]
    assert status == 1 and "3 routine" in printed and printed.count("they were not stored") == 3
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()) + printed.encode()
    assert b"secret" not in written and b"Doe" not in written


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((204, "text/plain", b""), "no study matches the query on PatientName"),
        ((200, "application/dicom+json", b"[]"), "no study matches"),
        ((401, "text/plain", b""), "status 401. Check the password"),
        ((200, "text/html", b"<h1>Log in</h1>"), "not DICOMweb"),
    ],
)
def test_a_reply_without_studies_says_why(server, fault, message):
    server.faults["studies"] = fault
    with pytest.raises(InputError, match=message):
        dicomweb.Server(server.address).studies()


def test_a_server_that_cannot_page_or_lists_too_few_images_is_noticed(server, tmp_path, monkeypatch):
    server.pages, own = False, dicomweb.Server(server.address)
    with pytest.raises(InputError, match="only 2 of this study's 3"):
        own.download({"StudyInstanceUID": "1.2.1", "NumberOfStudyRelatedInstances": "3"}, tmp_path)
    monkeypatch.setattr(dicomweb, "_PAGE", 2)
    with pytest.raises(InputError, match="one page over and over"):
        own.studies()


@pytest.mark.parametrize("query", ["", "?PatientId=1", "?PatientID=", "?PatientID=1&PatientID=2"])
def test_a_query_that_could_bring_the_whole_archive_is_refused(query):
    with pytest.raises(InputError, match="query"):
        dicomweb.Server(f"http://127.0.0.1:1/web{query}")
