"""What the node takes, and what it turns away, with DCMTK as the sender."""

import socket
import subprocess

import imagecodecs
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from common.integrations.pacs.receiver import SYNTAXES
from common.io.dicom_pixels import stored_values
from tests.pacs import rig
from tests.pacs.rig import HOST, Node, dcmtk, until

pytestmark = pytest.mark.pacs
LIMITS = ("--max-object-mb", 1, "--max-disk-gb", 0.004, "--max-associations", 2, "--allow", f"STORESCU@{HOST}")


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("node"), *LIMITS) as running:
        yield running


def held(node):
    return set(node.output.glob(".node/images/*/*"))


@pytest.mark.parametrize(
    ("convert", "propose"),
    [
        (("dcmconv", "+ti"), "-xi"),
        (("dcmconv", "+tb"), "-xb"),
        (("dcmconv", "+td"), "-xd"),
        (("dcmcjpeg", "+e1"), "-xs"),
        (("dcmcjpls", "+el"), "-xt"),
        (("dcmcrle",), "-xr"),
        ((), "-xv"),
    ],
)
def test_an_image_is_kept_as_it_was_sent(node, tmp_path, convert, propose):
    (path,), before = rig.knee(tmp_path, f"patient-{propose}").iterdir(), held(node)
    pixels = (image := pydicom.dcmread(path)).pixel_array
    if convert:
        assert dcmtk(*convert, path, path)[0] == 0
    else:
        image.PixelData = encapsulate([imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", bitspersample=12)])
        image["PixelData"].VR, image.file_meta.TransferSyntaxUID = "OB", uid.JPEG2000Lossless
        image.save_as(path)
    assert node.send(path, options=[propose])[0] == [0]
    (kept,) = held(node) - before
    assert pydicom.dcmread(kept).file_meta.TransferSyntaxUID == pydicom.dcmread(path).file_meta.TransferSyntaxUID
    assert (stored_values(kept, pydicom.dcmread(kept)) == pixels).all()


def test_it_offers_every_syntax_that_is_read_and_only_so_many_associations(node):
    entity = AE("STORESCU")
    for syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, uid.HTJ2KLossless, *SYNTAXES):
        entity.add_requested_context(uid.CTImageStorage, syntax)
    entity.add_requested_context(Verification)
    links = [entity.associate(HOST, node.port, ae_title="SCREENING") for _ in range(3)]
    assert [link.is_established for link in links] == [True, True, False] and not links[0].rejected_contexts
    assert (links[2].acceptor.primitive.result_str, links[2].acceptor.primitive.diagnostic) == ("Rejected Transient", 2)
    entity.shutdown()


def test_private_and_retired_classes_are_taken_and_only_images_are_kept(node, tmp_path):
    before, retired_ultrasound = held(node), "1.2.840.10008.5.1.4.1.1.6"
    rig.knee(tmp_path / "old", "patient-classes", SOPClassUID=retired_ultrasound)
    (path,) = rig.knee(tmp_path / "private", "patient-classes", SOPClassUID="1.3.12.2.1107.5.9.1").iterdir()
    del (data := pydicom.dcmread(path))[0x00280000:]
    data.save_as(path)
    status, log = dcmtk(
        "dcmsend", "-v", "-nuc", "+sd", "+r", "-aet", "STORESCU", "-aec", "SCREENING", HOST, node.port, tmp_path
    )
    assert status == 0 and "SUCCESS  : 2" in log and len(held(node) - before) == 1


def test_other_titles_are_turned_away(node):
    assert "Called AE Title Not Recognized" in dcmtk("echoscu", "-aet", "STORESCU", "-aec", "PACS", HOST, node.port)[1]
    assert "Calling AE Title Not Recognized" in dcmtk("echoscu", "-aec", "SCREENING", HOST, node.port)[1]


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_uids_never_become_paths(node, tmp_path):
    odd = {"StudyInstanceUID": "../../../escaped", "SeriesInstanceUID": "/escaped"}
    assert node.send(rig.knee(tmp_path, "patient-../escaped", **odd))[0] == [0]
    node.answer("patient-../escaped")
    assert not list(tmp_path.parent.rglob("*escaped*"))


def test_each_refusal_has_its_status_and_leaves_nothing(node, tmp_path):
    before = held(node)
    assert node.send(rig.knee(tmp_path / "large", "patient-large", side=800))[0] == [0xA700]
    assert node.send(rig.knee(tmp_path / "bare", "patient-bare", StudyInstanceUID=""))[0] == [0xA900]
    assert held(node) == before
    statuses, log = node.send(rig.knee(tmp_path / "many", "patient-many", side=650, count=6))
    assert statuses == [0] * 4 + [0xA700] * 2 and "limit of 0.004 GB" in log
    until(lambda: not list(node.output.glob(".node/incoming/*")))


def test_a_second_node_cannot_take_the_folder(node):
    done = subprocess.run(list(map(str, node.command)), capture_output=True, text=True)
    assert done.returncode == 2 and "another job is writing there" in done.stderr


def test_tls_both_ways_a_destination_that_is_down_and_images_that_are_deleted(tmp_path):
    key, certificate, inbox, port = tmp_path / "key.pem", tmp_path / "certificate.pem", tmp_path / "in", rig.free_port()
    made = ["-keyout", key, "-out", certificate, "-subj", "/CN=node", "-addext", f"subjectAltName=IP:{HOST}"]
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *made], check=True, capture_output=True)
    tls, ours = ["+tls", key, certificate, "-pw", "+cf", certificate], ["--certificate", certificate, "--key", key]
    sending = ["--send", f"PACS@{HOST}:{port}", "--send-tls", "--trust", certificate]
    first, second, *late = sorted(rig.knee(tmp_path / "knee", "patient-tls", count=4).iterdir())
    with Node(tmp_path, *ours, *sending, "--keep-days", 0) as node, socket.create_connection((HOST, node.port)):
        assert not node.send(first)[0] and not node.send(first, options=["+tla", "+cf", certificate])[0]
        assert node.send(first, second, options=tls)[0] == [0, 0]
        until(lambda: ["cannot be reached" in row["unsent"] for row in node.exams()] == [True] and not held(node))
        inbox.mkdir()
        with subprocess.Popen(["/usr/bin/storescp", *tls, "-od", inbox, str(port)]) as destination:
            try:
                node.answer("patient-tls")
                assert node.send(first, second, options=tls)[0] == [0, 0]  # which is no news
                until(lambda: not held(node))
                assert node.send(*late, options=tls)[0] == [0, 0]
                until(lambda: len(list(inbox.iterdir())) == 4 and len(node.exams()) == 2)
            finally:
                destination.terminate()
        assert ["does not replace" in row["message"] for row in node.exams()] == [False, True]
        assert not any("PredecessorDocumentsSequence" in pydicom.dcmread(path) for path in inbox.iterdir())
