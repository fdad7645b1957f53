//! The response to each path. A handler runs on the thread that serves all connections, so it must not block.

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};

use super::authorization::authorize_scrape;
use super::renderer::Renderer;
use crate::metrics::CONTENT_TYPE;
use crate::server::Server;

pub struct Router {
    pub server: Arc<Server>,
    pub renderer: Renderer,
}

impl Router {
    pub async fn handle_request(&self, request: Request<Incoming>) -> Response<String> {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let response = create_response(
                StatusCode::METHOD_NOT_ALLOWED,
                "only GET and HEAD are served\n",
            );
            return set_header(response, header::ALLOW, "GET, HEAD");
        }
        match request.uri().path() {
            "/metrics" => {
                self.handle_scrape(request.headers().get(header::AUTHORIZATION))
                    .await
            }
            "/readyz" if self.server.is_stopping() => {
                create_response(StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
            }
            "/healthz" | "/readyz" => create_response(StatusCode::OK, "ok\n"),
            _ => create_response(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n"),
        }
    }

    async fn handle_scrape(&self, authorization: Option<&HeaderValue>) -> Response<String> {
        let Some(names) = authorize_scrape(authorization, &self.server) else {
            let message = "wrong credentials: send the user \"default\" with the password or the metrics password\n";
            let response = create_response(StatusCode::UNAUTHORIZED, message);
            return set_header(
                response,
                header::WWW_AUTHENTICATE,
                "Basic realm=\"penstock\", charset=\"UTF-8\"",
            );
        };
        match self.renderer.render_page(names).await {
            Ok(page) => set_header(
                create_response(StatusCode::OK, page),
                header::CONTENT_TYPE,
                CONTENT_TYPE,
            ),
            Err(error) => {
                create_response(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}\n"))
            }
        }
    }
}

fn create_response(status: StatusCode, text: impl Into<String>) -> Response<String> {
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    let response = set_header(response, header::CONTENT_TYPE, "text/plain; charset=utf-8");
    // Names in labels are clients' text, which a browser must not take for HTML.
    set_header(response, header::X_CONTENT_TYPE_OPTIONS, "nosniff")
}

fn set_header(
    mut response: Response<String>,
    name: HeaderName,
    value: &'static str,
) -> Response<String> {
    response
        .headers_mut()
        .insert(name, HeaderValue::from_static(value));
    response
}
