"""The side of the node that senders talk to: C-ECHO and C-STORE, and who and what is turned away."""

import ipaddress
import logging
import re
import socket
import sqlite3
import ssl
import tempfile
from pathlib import Path
from typing import Any

from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.tag import Tag
from pynetdicom import AE, AllStoragePresentationContexts, _config, build_context, evt, register_uid
from pynetdicom.service_class import StorageServiceClass
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from common.errors import InputError
from common.integrations.pacs.settings import Settings
from common.integrations.pacs.spool import Spool, Study
from common.io import dicom_routing, own_reports
from common.io.dicom_file import has_pixels, read_header, sop_class, text_of
from common.io.dicom_kinds import STORAGE, is_document, is_own_result, is_paperwork
from common.io.dicom_studies import date_of
from common.io.files import short_hash

logger = logging.getLogger(__name__)
SUCCESS, OUT_OF_RESOURCES, MISMATCH, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xA900, 0xC000
# Of those that a sender offers, the first here is taken. So none is led to lose detail on the way.
SYNTAXES = (
    *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian),
    *(uid.ExplicitVRBigEndian, uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless),
    *(uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.RLELossless, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K),
    *(uid.JPEGExtended12Bit, uid.JPEGBaseline8Bit),
)
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
_NAMING = ("SpecificCharacterSet", "PatientID", "IssuerOfPatientID", "StudyDate", "SeriesNumber", "InstanceNumber")
_OF_ITS_KIND = ("Manufacturer", "Rows", "ImageType", "ConversionType")
_TAGS = [Tag(keyword) for keyword in (*_UIDS, *_NAMING, *dicom_routing.KEYWORDS, *own_reports.KEYWORDS, *_OF_ITS_KIND)]
_GRACE_BYTES = 256e6  # an object that is too large by no more than this is heard out, so that it can get its status
_SILENCE_S = 60


class Receiver:
    def __init__(self, settings: Settings, spool: Spool) -> None:
        self.settings = settings
        self.spool = spool
        self.senders = settings.senders()
        self._received: dict[Any, int] = {}  # bytes of the object that each association is sending

    def start(self) -> Any:
        """Listen in other threads, and return the server. Objects go to disk as they come, so memory stays flat."""
        _config.STORE_RECV_CHUNKED_DATASET, tempfile.tempdir = True, str(self.spool.incoming)
        entity = AE(self.settings.title.strip())
        entity.require_called_aet, entity.maximum_associations = True, self.settings.max_associations
        entity.network_timeout, entity.maximum_pdu_size = _SILENCE_S, 2**20
        for kind in (Verification, *(context.abstract_syntax for context in AllStoragePresentationContexts)):
            entity.add_supported_context(str(kind), SYNTAXES)
        handlers: Any = [
            (evt.EVT_CONN_OPEN, self._connect),
            (evt.EVT_REQUESTED, self._admit),
            (evt.EVT_REJECTED, self._rejected),
            (evt.EVT_DATA_RECV, self._count),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_CONN_CLOSE, lambda event: self._received.pop(event.assoc, None)),
        ]
        address, context = (self.settings.host, self.settings.port), self.settings.tls(sending=False)
        if context:
            context.sslsocket_class = _LateHandshake
        try:
            return entity.start_server(address, block=False, ssl_context=context, evt_handlers=handlers)
        except OSError as error:
            raise InputError(f"Cannot listen on port {address[1]} of {address[0]} ({error.strerror}).") from error

    def _allows(self, address: str, title: str | None = None) -> bool:
        own = ipaddress.ip_address(address)
        own = getattr(own, "ipv4_mapped", None) or own
        titles = [name for name, network in self.senders if own in network]
        return not self.senders or any(title is None or name in ("", title) for name in titles)

    def _connect(self, event: Any) -> None:
        """Nothing that an unknown machine sends is parsed."""
        if not self._allows(event.address[0]):
            logger.warning("Turned away %s, which is not among the allowed senders.", event.address[0])
            event.assoc.dul.socket.socket.shutdown(socket.SHUT_RDWR)
            event.assoc.acse_timeout = 0.1

    def _admit(self, event: Any) -> None:
        caller = event.assoc.requestor
        if not self._allows(caller.address, caller.primitive.calling_ae_title.strip()):
            event.assoc.acse.send_reject(1, 1, 3)  # for good, by the user: the calling AE title is not recognised
            self._rejected(event)
            event.assoc.kill()
        else:
            _take_other_classes(event.assoc)

    @staticmethod
    def _rejected(event: Any) -> None:
        caller, reason = event.assoc.requestor, event.assoc.acceptor.primitive.reason_str
        logger.warning("Turned away %r at %s: %s.", caller.primitive.calling_ae_title, caller.address, reason)

    def _count(self, event: Any) -> None:
        self._received[event.assoc] = count = self._received.get(event.assoc, 0) + len(event.data)
        if count > 1e6 * self.settings.max_object_mb + _GRACE_BYTES:
            logger.warning("Cut off %s, whose object is far above the size limit.", event.assoc.requestor.address)
            event.assoc.dul.socket.socket.shutdown(socket.SHUT_RDWR)

    def _store(self, event: Any) -> Dataset:
        self._received.pop(event.assoc, None)
        reply = Dataset()
        try:
            reply.Status, why = self._take(Path(event.dataset_path))
        except (OSError, sqlite3.Error):
            reply.Status, why = OUT_OF_RESOURCES, "The disk cannot be written to"
        except Exception:  # a damaged value can fail anywhere in its parser, whose message may quote a name
            reply.Status, why = CANNOT_UNDERSTAND, "The object is damaged or cut short"
        if why:
            reply.ErrorComment = why
            logger.warning("Refused an object from %s: %s.", event.assoc.requestor.address, why)
        return reply

    def _take(self, file: Path) -> tuple[int, str]:
        if (size := file.stat().st_size) > 1e6 * self.settings.max_object_mb:
            return OUT_OF_RESOURCES, f"The object is larger than {self.settings.max_object_mb:g} MB"
        header = read_header(file, _TAGS)
        if is_own_result(header):
            if report := own_reports.own_report(header):
                self.spool.note(report)
            return SUCCESS, ""
        is_private_data = uid.UID(sop_class(header)).is_private and not has_pixels(header)
        if is_document(header) or is_private_data:
            return SUCCESS, ""
        if not (has_pixels(header) and all(text_of(header, keyword) for keyword in _UIDS)):
            return MISMATCH, "It lacks pixels, or a study, series or instance UID"
        study, uids, name = _place_of(header)
        if is_paperwork(header) and self.spool.is_late(study, uids):
            return SUCCESS, ""
        if self.spool.used_bytes() + size > 1e9 * self.settings.max_disk_gb:
            return OUT_OF_RESOURCES, f"The node holds its limit of {self.settings.max_disk_gb:g} GB"
        self.spool.receive(study, uids, name, file)
        return SUCCESS, ""


def _take_other_classes(association: Any) -> None:
    """Makers' private and retired ones. A PACS may give up a whole study if one of its objects is refused."""
    known = association.acceptor.supported_contexts
    proposed = {own.abstract_syntax for own in association.requestor.primitive.presentation_context_definition_list}
    others = proposed - {own.abstract_syntax for own in known}
    others = {kind for kind in others if kind and kind.is_valid and (kind.is_private or kind.startswith(STORAGE))}
    for kind in others:
        register_uid(kind, f"Storage{short_hash(kind)}", StorageServiceClass)
    association.acceptor.supported_contexts = [*known, *(build_context(kind, list(SYNTAXES)) for kind in others)]


def _place_of(header: Dataset) -> tuple[Study, str, str]:
    """An image's study, as `read` would sort it; a hash of its UIDs; and a file name that points it out in messages."""
    patient, issuer, day, series, number = (text_of(header, keyword) for keyword in _NAMING[1:])
    study_uid, uids = text_of(header, _UIDS[0]), short_hash([text_of(header, keyword) for keyword in _UIDS])
    known = short_hash(patient, issuer) * bool(patient), str(date_of(day) or ""), *dicom_routing.kind_of(header)
    series, number = (own if re.fullmatch(r"[0-9]{1,12}", own) else "0" for own in (series, number))
    study = Study(short_hash(patient, issuer, study_uid, day), short_hash(study_uid), *known)
    return study, uids, f"series{series}_image{number}_{uids[:12]}.dcm"


class _LateHandshake(ssl.SSLSocket):
    """pynetdicom shakes hands in the one thread that accepts connections, where a silent caller would stop all others.

    This socket leaves that to its first read, which is in the association's own thread.
    """

    def do_handshake(self, block: bool = False) -> None:
        self.settimeout(_SILENCE_S)
