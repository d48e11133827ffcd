//! The API's OpenAPI document, put together from each feature's part.

use sandyard_protocol::ErrorBody;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};

#[derive(OpenApi)]
#[openapi(info(title = "Sandyard agent"), components(schemas(ErrorBody)))]
struct Doc;

pub fn print() -> anyhow::Result<()> {
    let mut document = Doc::openapi();
    document.merge(super::status::Doc::openapi());
    document.merge(super::exec::Doc::openapi());
    document.merge(super::stream::Doc::openapi());
    document.merge(super::tasks::Doc::openapi());
    document.merge(super::terminal::Doc::openapi());
    document.merge(super::ssh::Doc::openapi());
    document.merge(super::files::Doc::openapi());
    document.merge(super::files::transfer::Doc::openapi());
    document.merge(super::tunnel::Doc::openapi());
    document.merge(super::services::Doc::openapi());

    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let error = ResponseBuilder::new()
        .description("An error. A token that does not open the route gets 401.")
        .content("application/json", Content::new(Some(Ref::from_schema_name("ErrorBody"))))
        .build();
    for path in document.paths.paths.values_mut() {
        let operations = [&mut path.get, &mut path.put, &mut path.post, &mut path.delete];
        for operation in operations.into_iter().flatten() {
            operation.responses.responses.insert("default".to_owned(), error.clone().into());
        }
    }
    println!("{}", document.to_pretty_json()?);
    Ok(())
}
