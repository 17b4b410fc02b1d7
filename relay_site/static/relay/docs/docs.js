// Shows /openapi.json. A key that is typed in stays in this page's memory.
SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#reference",
  deepLinking: true,
  filter: true, // Only the routes in view are drawn, so the browser's own search misses the rest.
  displayOperationId: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null,
});
