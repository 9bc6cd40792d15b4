//! The engine's errors as gRPC statuses.

use std::fmt::Display;

use skep_engine::{Error, ErrorClass};
use tonic::{Code, Status};

/// A message travels percent-encoded in a header, and clients drop headers over 8 KiB.
const MAX_MESSAGE_BYTES: usize = 2000;

pub(super) fn of(error: &Error) -> Status {
    let class = error.class();
    let code = match class {
        ErrorClass::OPERATION_CANCELED => Code::Cancelled,
        ErrorClass::QUERY_TIMEOUT => Code::DeadlineExceeded,
        ErrorClass::UNSUPPORTED_FEATURE => Code::Unimplemented,
        ErrorClass::SERVICE_UNAVAILABLE => Code::Unavailable,
        ErrorClass::LIMIT_EXCEEDED | ErrorClass::OUT_OF_MEMORY => Code::ResourceExhausted,
        ErrorClass::CONCURRENT_MODIFICATION => Code::Aborted,
        ErrorClass::INVALID_HANDLE => Code::NotFound,
        _ if class.sqlstate == ErrorClass::INSUFFICIENT_PERMISSIONS.sqlstate => Code::PermissionDenied,
        _ if class.name.ends_with("_NOT_FOUND") => Code::NotFound,
        _ if class.name.ends_with("_ALREADY_EXISTS") => Code::AlreadyExists,
        _ if class.sqlstate.starts_with(['2', '4', 'P']) => Code::InvalidArgument,
        _ => Code::Internal,
    };
    with_message(code, error.client_message())
}

/// A long message loses its middle, since the end holds the fix and the SQLSTATE.
pub(super) fn with_message(code: Code, mut message: String) -> Status {
    if message.len() > MAX_MESSAGE_BYTES {
        let from = message.floor_char_boundary(MAX_MESSAGE_BYTES / 2);
        let to = message.ceil_char_boundary(message.len() - MAX_MESSAGE_BYTES / 2);
        message.replace_range(from..to, " ... ");
    }
    Status::new(code, message)
}

pub(super) fn malformed(what: &str, cause: impl Display) -> Error {
    Error::Invalid(format!("The client sent a malformed {what}: {cause}"))
}

pub(super) fn unsupported(what: &str) -> Error {
    Error::Unsupported(format!("skep does not support {what}"))
}
