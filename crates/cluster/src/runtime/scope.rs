//! What a statement's tasks know about the session they work for.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::common::{Result, exec_datafusion_err};
use http::{HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};
use skep_auth::UserName;
use skep_storage::Location;

const HEADER: &str = "x-skep-scope";

/// The user and the settings that reach every process on which a statement runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scope {
    pub user: UserName,
    /// Its journal tells a reader where a file went that was overwritten meanwhile.
    pub warehouse: Location,
    /// DataFusion options by key, those of our extensions included.
    pub options: Vec<(String, String)>,
}

impl Scope {
    /// Base64, because names and settings may hold text that a header cannot.
    pub(crate) fn to_headers(&self) -> Result<HeaderMap> {
        let json = serde_json::to_vec(self).map_err(|e| exec_datafusion_err!("cannot send settings: {e}"))?;
        let value = HeaderValue::try_from(STANDARD.encode(json))
            .map_err(|e| exec_datafusion_err!("cannot send settings: {e}"))?;
        let mut headers = HeaderMap::new();
        headers.insert(HEADER, value);
        Ok(headers)
    }

    pub(crate) fn from_headers(headers: &HeaderMap) -> Result<Self> {
        let json = headers.get(HEADER).and_then(|value| STANDARD.decode(value).ok());
        json.and_then(|json| serde_json::from_slice(&json).ok())
            .ok_or_else(|| exec_datafusion_err!("the task does not say which user it runs for"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_the_header() {
        let scope = Scope {
            user: UserName::new("王\r\nx: y"),
            warehouse: "file:/w".parse().unwrap(),
            options: vec![("k".into(), "é\0".into())],
        };
        assert_eq!(Scope::from_headers(&scope.to_headers().unwrap()).unwrap(), scope);
        assert!(Scope::from_headers(&HeaderMap::new()).is_err());
    }
}
