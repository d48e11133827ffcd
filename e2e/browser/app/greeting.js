export const text = "Hello from Vite";
