//! Checksums and message digests.

use datafusion::functions::crypto::md5;
use datafusion_spark::function::hash::{sha1, sha2};

use crate::scalar::prelude::*;

pub fn functions() -> Vec<Function> {
    vec![
        Function::new("md5", "The MD5 digest, in hexadecimal.")
            .takes(&[Bytes], Utf8View, |call| call.delegate(&md5())),
        Function::new("sha1", "The SHA-1 digest, in hexadecimal.").alias("sha").takes(
            &[Bytes],
            Utf8View,
            |call| call.delegate(&sha1()),
        ),
        Function::new("sha2", "The SHA-2 digest of 224, 256 (or 0), 384 or 512 bits, in hexadecimal.").takes(
            &[Bytes, Int],
            Utf8View,
            |call| call.delegate(&sha2()),
        ),
        Function::new("crc32", "The CRC-32 checksum.").takes(&[Bytes], Int64, |call| {
            let values = call.bytes(0)?;
            call.primitive::<Int64Type>(|row| Some(crc32fast::hash(values.get(row)?).into()))
        }),
    ]
}
