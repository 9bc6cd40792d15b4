//! The web page, and the few calls that it makes.
//!
//! The page reads everything that it shows from the `system` tables, by SQL and as the user, so nothing here
//! decides who sees what. `guard` keeps other sites out, `login` finds who calls, `sessions` holds what pages
//! have open, `views` has the queries behind the page, and `script` runs the user's SQL. Both send back `rows`.

mod assets;
mod error;
mod guard;
mod login;
mod rows;
mod script;
mod sessions;
mod views;

use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Router, middleware};
use skep_auth::Authenticator;
use skep_engine::Engine;

use self::sessions::Sessions;

#[derive(Clone, Debug)]
pub struct Config {
    /// What clients call this server.
    pub host_name: String,
    /// False where a token would cross the network in clear. The page is then closed.
    pub may_carry_tokens: bool,
    pub idle_session: Duration,
}

/// What all calls share.
struct Server {
    engine: Arc<Engine>,
    authenticator: Arc<Authenticator>,
    config: Config,
    sessions: Arc<Sessions>,
}

/// Routes for [`monitoring::serve`](crate::monitoring::serve), which tells them who the peer is.
pub fn routes(engine: Arc<Engine>, authenticator: Arc<Authenticator>, config: Config) -> Router {
    let sessions = Sessions::expiring_after(config.idle_session);
    let server = Arc::new(Server { engine, authenticator, config, sessions });
    Router::new()
        .route("/api/server", get(login::offer))
        .route("/api/login", post(login::log_in))
        .route("/api/open", post(sessions::open))
        .route("/api/close", post(sessions::close))
        .route("/api/read", post(views::read))
        .route("/api/run", post(script::run))
        .route("/api/stop", post(sessions::stop))
        .route("/api/cancel", post(script::cancel))
        .with_state(Arc::clone(&server))
        .merge(assets::routes())
        .route_layer(middleware::from_fn_with_state(server, guard::check))
}
