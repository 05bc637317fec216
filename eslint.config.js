import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: ["error", "smart"],
      "no-sequences": ["error", { allowInParentheses: false }],
      "no-shadow": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Add text through text nodes, with createElement or setChildren.",
        })),
      ],
      "no-restricted-syntax": [
        "error",
        {
          selector: [
            "ImportDefaultSpecifier",
            "ImportNamespaceSpecifier",
            "ImportExpression",
            "ExportDefaultDeclaration",
            "ExportAllDeclaration",
            "ExportSpecifier",
          ].join(", "),
          message: "pages.py inlines only named imports and exported declarations.",
        },
      ],
    },
  },
];
