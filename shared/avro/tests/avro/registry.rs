use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use foldline_avro::registry::{Client, Settings};
use foldline_engine::Class;
use tokio::net::TcpListener;

type Requests = Arc<Mutex<Vec<String>>>;

/// A registry that gives these answers in turn, and notes what it was asked.
async fn scripted(answers: &[(u16, &'static str)]) -> (Settings, Requests) {
    let (answers, requests) = (Arc::new(Mutex::new(VecDeque::from(answers.to_vec()))), Requests::default());
    let noted = requests.clone();
    let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
        let header = |name| headers.get(name).map_or("-", |value| value.to_str().unwrap());
        noted.lock().unwrap().push(format!(
            "{method} {uri} {} {} {body}",
            header("authorization"),
            header("content-type")
        ));
        let (status, body) = answers.lock().unwrap().pop_front().unwrap();
        (StatusCode::from_u16(status).unwrap(), body)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = at(&format!("http://{}/registry/", listener.local_addr().unwrap()));
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    (settings, requests)
}

fn at(url: &str) -> Settings {
    Settings { schema_registry_url: Some(url.into()), ..Settings::default() }
}

fn client(settings: &Settings) -> Client {
    settings.client().unwrap().unwrap()
}

#[tokio::test]
async fn requests_follow_confluents_api() {
    let not_found = r#"{"error_code": 40403, "message": "Schema not found"}"#;
    let (mut settings, requests) =
        scripted(&[(200, r#"{"id": 7}"#), (200, r#"{"schema": "{}"}"#), (404, not_found)]).await;
    let password = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&password, "secret\n").unwrap();
    settings.schema_registry_username = Some("user".into());
    settings.schema_registry_password_file = Some(password.path().into());
    let client = client(&settings);

    assert_eq!(client.register("a/b", "{}").await.unwrap(), 7);
    assert_eq!(client.schema(7).await.unwrap().as_deref(), Some("{}"));
    assert_eq!(client.schema(8).await.unwrap(), None);
    assert_eq!(client.schema(u32::MAX).await.unwrap(), None);
    let (user, media_type) = ("Basic dXNlcjpzZWNyZXQ=", "application/vnd.schemaregistry.v1+json");
    let expected = [
        format!(r#"POST /registry/subjects/a%2Fb/versions {user} {media_type} {{"schema":"{{}}"}}"#),
        format!("GET /registry/schemas/ids/7 {user} - "),
        format!("GET /registry/schemas/ids/8 {user} - "),
    ];
    assert_eq!(*requests.lock().unwrap(), expected);
}

#[tokio::test]
async fn an_outage_or_a_refused_password_is_transient_and_shows_no_secret() {
    for answer in [(503, ""), (500, "{}"), (429, ""), (401, "{}"), (403, ""), (200, "<html>")] {
        let url = scripted(&[answer, answer]).await.0.schema_registry_url.unwrap();
        let client = client(&at(&url.expose().replace("//", "//user:hunter2@")));
        for error in [client.schema(1).await.unwrap_err(), client.register("s", "{}").await.unwrap_err()] {
            assert_eq!(error.class, Class::Transient, "{error}");
            assert!(!error.message.contains("hunter2"), "{error}");
        }
    }
}

#[tokio::test]
async fn a_refused_schema_is_fatal_with_the_registrys_reason() {
    for status in [409, 422] {
        let (settings, _) = scripted(&[(status, r#"{"error_code": 409, "message": "field a differs"}"#)]).await;
        let error = client(&settings).register("my.Subject", "{}").await.unwrap_err();
        assert_eq!(error.class, Class::Fatal);
        assert!(error.message.contains("field a differs") && error.message.contains("my.Subject"), "{error}");
    }
}

#[test]
fn a_bad_setting_is_named() {
    assert!(Settings::default().client().unwrap().is_none());
    let (empty, valid) = (tempfile::NamedTempFile::new().unwrap(), at("https://registry.invalid"));
    for (settings, name) in [
        (at("registry:8081"), "SCHEMA_REGISTRY_URL"),
        (Settings { schema_registry_password: Some("x".into()), ..valid.clone() }, "SCHEMA_REGISTRY_USERNAME"),
        (Settings { schema_registry_ca_file: Some(empty.path().into()), ..valid }, "SCHEMA_REGISTRY_CA_FILE"),
    ] {
        let error = settings.client().err().unwrap();
        assert!(error.class == Class::Fatal && error.message.contains(name), "{error}");
    }
}
