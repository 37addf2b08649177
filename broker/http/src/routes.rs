//! Every route, and the tag that it needs.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{Method, StatusCode};
use axum::routing::{get, on};
use futures_util::future::BoxFuture;
use serde_json::json;

use crate::access::Tag::{self, Administrator, Management, Monitoring, Policymaker};
use crate::admission::respond;
use crate::api::*;
use crate::call::{Answer, Call};
use crate::error::Refusal;
use crate::server::Server;
use crate::{definitions, listing, metrics, ui};

#[derive(Clone, Copy)]
pub enum Handler {
    /// Answers from the state alone.
    Look(fn(&Call) -> Answer),
    /// Also answers on a node that cannot reach the majority, from what that last knew.
    Local(fn(&Call) -> Answer),
    Act(fn(Call) -> BoxFuture<'static, Answer>),
}

pub struct Route {
    pub method: &'static str,
    pub path: &'static str,
    pub tag: Tag,
    pub handler: Handler,
}

macro_rules! routes {
    ($($tag:ident { $($method:ident $path:literal $kind:ident $handler:path,)* })*) => {
        const ROUTES: &[Route] = &[$($(
            Route { method: stringify!($method), path: $path, tag: $tag, handler: routes!(@$kind $handler) },
        )*)*];
    };
    (@look $handler:path) => { Handler::Look($handler) };
    (@local $handler:path) => { Handler::Local($handler) };
    (@act $handler:path) => { Handler::Act(|call| Box::pin($handler(call))) };
}

routes! {
    Management {
        GET "/api" look index,
        GET "/api/overview" look overview::show,
        GET "/api/whoami" local users::whoami,
        GET "/api/cluster-name" look overview::cluster_name,
        GET "/api/feature-flags" look overview::feature_flags,
        GET "/api/vhosts" look vhosts::list,
        GET "/api/vhosts/{vhost}" look vhosts::show,
        GET "/api/vhost-limits" look vhosts::limits,
        GET "/api/vhost-limits/{vhost}" look vhosts::limits,

        GET "/api/queues" look queues::list,
        GET "/api/queues/{vhost}" look queues::list,
        GET "/api/queues/{vhost}/{queue}" look queues::show,
        PUT "/api/queues/{vhost}/{queue}" act queues::put,
        DELETE "/api/queues/{vhost}/{queue}" act queues::delete,
        DELETE "/api/queues/{vhost}/{queue}/contents" act queues::purge,
        GET "/api/queues/{vhost}/{queue}/bindings" look bindings::of_queue,
        POST "/api/queues/{vhost}/{queue}/get" act messages::get,
        GET "/api/queues/{vhost}/{queue}/messages" act browse::queue,
        POST "/api/queues/{vhost}/{queue}/messages/replay" act take::replay,
        POST "/api/queues/{vhost}/{queue}/messages/move" act take::move_to,
        POST "/api/queues/{vhost}/{queue}/messages/delete" act take::delete,

        GET "/api/exchanges" look exchanges::list,
        GET "/api/exchanges/{vhost}" look exchanges::list,
        GET "/api/exchanges/{vhost}/{exchange}" look exchanges::show,
        PUT "/api/exchanges/{vhost}/{exchange}" act exchanges::put,
        DELETE "/api/exchanges/{vhost}/{exchange}" act exchanges::delete,
        POST "/api/exchanges/{vhost}/{exchange}/publish" act messages::publish,
        POST "/api/exchanges/{vhost}//publish" act messages::publish,
        POST "/api/exchanges/{vhost}/{exchange}/route" look exchanges::route,
        GET "/api/exchanges/{vhost}/{exchange}/messages" act browse::delayed,
        GET "/api/exchanges/{vhost}/{exchange}/bindings/source" look bindings::from_exchange,
        GET "/api/exchanges/{vhost}/{exchange}/bindings/destination" look bindings::to_exchange,

        GET "/api/bindings" look bindings::list,
        GET "/api/bindings/{vhost}" look bindings::list,
        GET "/api/bindings/{vhost}/e/{exchange}/{kind}/{destination}" look bindings::between,
        POST "/api/bindings/{vhost}/e/{exchange}/{kind}/{destination}" act bindings::post,
        GET "/api/bindings/{vhost}/e/{exchange}/{kind}/{destination}/{key}" look bindings::show,
        DELETE "/api/bindings/{vhost}/e/{exchange}/{kind}/{destination}/{key}" act bindings::delete,

        GET "/api/connections" look connections::list,
        GET "/api/vhosts/{vhost}/connections" look connections::list,
        GET "/api/connections/{connection}" look connections::show,
        DELETE "/api/connections/{connection}" act connections::close,
        GET "/api/connections/username/{user}" look connections::list,
        DELETE "/api/connections/username/{user}" act connections::close,
        GET "/api/connections/{connection}/channels" look connections::channels,
        GET "/api/channels" look connections::channels,
        GET "/api/vhosts/{vhost}/channels" look connections::channels,
        GET "/api/channels/{channel}" look connections::channel,
        GET "/api/consumers" look consumers::list,
        GET "/api/consumers/{vhost}" look consumers::list,

        GET "/api/policies" look policies::list,
        GET "/api/policies/{vhost}" look policies::list,
        GET "/api/policies/{vhost}/{policy}" look policies::show,
        GET "/api/operator-policies" look policies::list,
        GET "/api/operator-policies/{vhost}" look policies::list,
        GET "/api/operator-policies/{vhost}/{policy}" look policies::show,

        GET "/api/aliveness-test/{vhost}" act health::aliveness,
        GET "/api/healthchecks/node" local health::in_service,
        GET "/api/healthchecks/node/{node}" local health::node,
        GET "/api/health/checks/alarms" local health::alarms,
        GET "/api/health/checks/local-alarms" local health::local_alarms,
        GET "/api/health/checks/virtual-hosts" local health::in_service,
        GET "/api/health/checks/is-in-service" local health::in_service,
        GET "/api/health/checks/ready-to-serve-clients" local health::in_service,
        GET "/api/health/checks/node-is-quorum-critical" local health::quorum_critical,
        GET "/api/health/checks/port-listener/{port}" local health::port_listener,
        GET "/api/health/checks/protocol-listener/{protocol}" local health::protocol_listener,
    }
    Policymaker {
        PUT "/api/policies/{vhost}/{policy}" act policies::put,
        DELETE "/api/policies/{vhost}/{policy}" act policies::delete,
    }
    Monitoring {
        GET "/api/nodes" local nodes::list,
        GET "/api/nodes/{node}" local nodes::show,
        GET "/metrics/per-object" look metrics::per_object,
    }
    Administrator {
        DELETE "/api/nodes/{node}" act nodes::remove,
        GET "/api/backup" act nodes::backup,
        PUT "/api/cluster-name" act overview::rename_cluster,
        GET "/api/definitions" look definitions::export,
        GET "/api/definitions/{vhost}" look definitions::export,
        POST "/api/definitions" act definitions::import,
        POST "/api/definitions/{vhost}" act definitions::import,
        PUT "/api/operator-policies/{vhost}/{policy}" act policies::put,
        DELETE "/api/operator-policies/{vhost}/{policy}" act policies::delete,

        PUT "/api/vhosts/{vhost}" act vhosts::put,
        DELETE "/api/vhosts/{vhost}" act vhosts::delete,
        PUT "/api/vhost-limits/{vhost}/{limit}" act vhosts::put_limit,
        DELETE "/api/vhost-limits/{vhost}/{limit}" act vhosts::delete_limit,

        GET "/api/users" look users::list,
        GET "/api/users/without-permissions" look users::without_permissions,
        POST "/api/users/bulk-delete" act users::bulk_delete,
        GET "/api/users/{user}" look users::show,
        PUT "/api/users/{user}" act users::put,
        DELETE "/api/users/{user}" act users::delete,

        GET "/api/permissions" look permissions::list,
        GET "/api/users/{user}/permissions" look permissions::list,
        GET "/api/vhosts/{vhost}/permissions" look permissions::list,
        GET "/api/permissions/{vhost}/{user}" look permissions::show,
        PUT "/api/permissions/{vhost}/{user}" act permissions::put,
        DELETE "/api/permissions/{vhost}/{user}" act permissions::delete,
        GET "/api/topic-permissions" look permissions::list_topics,
        GET "/api/users/{user}/topic-permissions" look permissions::list_topics,
        GET "/api/vhosts/{vhost}/topic-permissions" look permissions::list_topics,
        GET "/api/topic-permissions/{vhost}/{user}" look permissions::show_topics,
        PUT "/api/topic-permissions/{vhost}/{user}" act permissions::put_topic,
        DELETE "/api/topic-permissions/{vhost}/{user}" act permissions::delete_topics,
        DELETE "/api/topic-permissions/{vhost}/{user}/{exchange}" act permissions::delete_topics,
    }
}

fn index(call: &Call) -> Answer {
    listing::list(
        call,
        ROUTES.iter().map(|route| json!({"method": route.method, "path": route.path, "tag": route.tag.name()})),
    )
}

pub fn router(server: Arc<Server>) -> Router {
    let mut router = ui::router()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(health::readyz))
        .route("/metrics", get(metrics::totals));
    for route in ROUTES {
        let method = route.method.parse::<Method>().ok().and_then(|method| method.try_into().ok());
        let handler = on(method.expect("the methods are known"), async move |State(server), request| {
            respond(route, server, request).await
        });
        router = router.route(route.path, handler.clone()).route(&format!("{}/", route.path), handler);
    }
    router
        .fallback(async || Refusal::not_found())
        .method_not_allowed_fallback(async || Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "GET /api lists the routes"))
        .with_state(server)
}
